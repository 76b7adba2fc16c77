"""Settings from variables, with one clear line for a bad one."""

from pathlib import Path
from typing import TypeVar

from pydantic import SecretStr, ValidationError
from pydantic_settings import BaseSettings

from craterlog_core.errors import UsageError
from craterlog_core.text import read_text

S = TypeVar("S", bound=BaseSettings)


def load(kind: type[S]) -> S:
    """Reads the settings. The UsageError for a bad one never quotes it, as it may be a secret."""
    try:
        return kind()
    except ValidationError as error:
        problem = error.errors()[0]
        message = problem["msg"].removeprefix("Value error, ")
        if problem["loc"]:
            variable = f"{kind.model_config.get('env_prefix', '')}{problem['loc'][0]}"
            message = f"{variable.upper()}: {message}"
        raise UsageError(message) from None


def secret(value: SecretStr | None, file: Path | None) -> str | None:
    """A secret from its variable, or else from its file, less the final line break."""
    if value is not None:
        return value.get_secret_value()
    return None if file is None else read_text(file).rstrip("\r\n")
