"""The services' own log, on standard error: JSON Lines, or colour on a terminal."""

import logging
import sys
from typing import Literal

import structlog
from pydantic import Field, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict
from structlog.typing import Processor

from craterlog_core.settings import load

# Below WARNING these print passwords or whole URLs. Above it they repeat, many times a second,
# what our own code reports once.
_CLIENT_LOGGERS = ("kafka", "opensearch", "urllib3", "httpx", "httpcore", "botocore")


class LogSettings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="CRATERLOG_LOG_", env_ignore_empty=True)

    level: Literal["debug", "info", "warning", "error"] = Field(
        default="info",
        description="The least level logged. `debug` adds the client libraries' warnings.",
    )
    format: Literal["auto", "json", "text"] = Field(
        default="auto", description="`auto` is `text` on a terminal and `json` elsewhere."
    )

    @field_validator("level", "format", mode="before")
    @classmethod
    def _ignore_case(cls, value: str) -> str:
        return value.lower()


def configure_logging() -> None:
    """Sends structlog and the standard library's logging to standard error."""
    settings = load(LogSettings)
    context: list[Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.stdlib.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
    ]
    formatter = structlog.stdlib.ProcessorFormatter
    structlog.configure(
        processors=[*context, formatter.wrap_for_formatter],
        logger_factory=structlog.stdlib.LoggerFactory(),
        wrapper_class=structlog.make_filtering_bound_logger(settings.level),
    )
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(
        formatter(
            foreign_pre_chain=[*context, structlog.stdlib.add_logger_name],
            processors=[formatter.remove_processors_meta, *_renderers(settings)],
        )
    )
    logging.basicConfig(handlers=[handler], level=settings.level.upper(), force=True)
    for name in _CLIENT_LOGGERS:
        logger = logging.getLogger(name)
        logger.setLevel(logging.WARNING)
        logger.addHandler(logging.NullHandler())
        logger.propagate = settings.level == "debug"


def _renderers(settings: LogSettings) -> list[Processor]:
    on_terminal = sys.stderr.isatty()
    if settings.format == "json" or (settings.format == "auto" and not on_terminal):
        return [structlog.processors.format_exc_info, structlog.processors.JSONRenderer()]
    # Values may come from a crate's output, so they are escaped. Rich's tracebacks show locals.
    return [
        structlog.dev.ConsoleRenderer(
            colors=on_terminal,
            repr_native_str=True,
            exception_formatter=structlog.dev.plain_traceback,
        )
    ]
