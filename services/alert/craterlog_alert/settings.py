"""What the alert service takes from variables alone, because options show in process lists."""

from pathlib import Path

from pydantic import Field, SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict

from craterlog_dashboards import DEFAULT_TENANT


class AlertSettings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="CRATERLOG_", env_ignore_empty=True)

    webhook_secret: SecretStr | None = Field(
        default=None,
        description="Signs JSON sent to `--webhook`: `whsec_` and base64. Spaces part several.",
    )
    webhook_secret_file: Path | None = Field(
        default=None, description="A file that holds that secret."
    )
    dashboards_tenant: str = Field(
        default=DEFAULT_TENANT, description="The tenant that links to Dashboards name."
    )
