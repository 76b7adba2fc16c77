"""URLs that a user gives. They can hold secrets, so no message repeats one."""

from urllib.parse import urlsplit

from craterlog_core.errors import UsageError


def check_url(url: str) -> None:
    """Raises ValueError, with the reason."""
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        valid = False
    if not valid or " " in url or not url.isprintable():
        raise ValueError("the URL must look like https://HOST/PATH")


def base_url(option: str, url: str | None) -> str | None:
    """The address for links, without any password, which every reader would otherwise get."""
    if not url:
        return None
    try:
        check_url(url)
    except ValueError as error:
        raise UsageError(f"{option}: {error}") from None
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"
