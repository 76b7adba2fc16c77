"""The token, which comes from variables alone because options show in process lists."""

from pathlib import Path
from urllib.parse import urlsplit

from pydantic import Field, SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict

from craterlog_core.errors import UsageError
from craterlog_core.settings import secret
from craterlog_web.access import Access, is_loopback

# Nothing limits guesses, so the token has to be too long for them.
MIN_TOKEN_CHARS = 16
MAX_TOKEN_CHARS = 1024


class WebSettings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="CRATERLOG_WEB_", env_ignore_empty=True)

    token: SecretStr | None = Field(
        default=None, description="What readers of `craterlog serve` must know."
    )
    token_file: Path | None = Field(default=None, description="A file that holds that token.")


def decide_access(
    settings: WebSettings, host: str, web_url: str | None, *, no_token: bool
) -> Access:
    """Raises UsageError where the pages would be more open than the caller can have meant."""
    token = secret(settings.token, settings.token_file)
    if token is not None:
        token = token.strip()
        source = "CRATERLOG_WEB_TOKEN" if settings.token else settings.token_file
        if no_token:
            raise UsageError(f"--no-token was given, but {source} holds a token; drop one of them")
        fits = MIN_TOKEN_CHARS <= len(token) <= MAX_TOKEN_CHARS
        if not (fits and token.isascii() and token.isprintable()):
            raise UsageError(
                f"{source}: a token is one line of {MIN_TOKEN_CHARS} to {MAX_TOKEN_CHARS} ASCII"
                " characters; `openssl rand -hex 24` makes one"
            )
    if is_loopback(host.lower()):
        hosts = [urlsplit(web_url).hostname or ""] if web_url else []
        return Access(token=token, hosts=hosts, web_url=web_url)
    if token is None and not no_token:
        raise UsageError(
            f"--listen {host} lets other machines read every log; set CRATERLOG_WEB_TOKEN or"
            " CRATERLOG_WEB_TOKEN_FILE, or pass --no-token if something else guards it"
        )
    return Access(token=token, hosts=None, web_url=web_url)
