"""Ingest's limits, from CRATERLOG_INGEST_* variables."""

from pydantic import Field
from pydantic_settings import BaseSettings, SettingsConfigDict

from craterlog_ingest.streams import Limits


class IngestSettings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="CRATERLOG_INGEST_", env_ignore_empty=True)

    idle_s: float = Field(
        default=Limits.idle_s,
        gt=0,
        description="The silence after which a stream of chunks closes as incomplete.",
    )
    line_silence_s: float = Field(
        default=Limits.line_silence_s,
        gt=0,
        description="The silence that ends a build of plain lines. Once its text looks finished,"
        f" {Limits.line_linger_s:g} seconds are enough.",
    )
    max_age_s: float = Field(
        default=Limits.max_age_s, gt=0, description="How long a build may stay open."
    )
    max_partition_bytes: int = Field(
        default=Limits.max_bytes,
        ge=16 * 1024 * 1024,
        description="Text held for one partition's open builds. Past it, the quietest is closed.",
    )

    def limits(self) -> Limits:
        return Limits(
            idle_s=self.idle_s,
            line_silence_s=self.line_silence_s,
            line_linger_s=min(self.line_silence_s, Limits.line_linger_s),
            max_age_s=self.max_age_s,
            max_bytes=self.max_partition_bytes,
        )
