"""Imports saved objects into a running Dashboards."""

import ssl

import httpx
import msgspec
from pydantic_settings import SettingsConfigDict

from craterlog_core.errors import CraterlogError, UnavailableError, UsageError
from craterlog_core.settings import load
from craterlog_dashboards.charts import Json
from craterlog_dashboards.objects import to_ndjson
from craterlog_logtext.display import shorten
from craterlog_store.opensearch.address import parse_address
from craterlog_store.opensearch.settings import HttpSettings, root_cause

_MAX_REASON_CHARS = 600
_HINTS = {
    401: "check CRATERLOG_DASHBOARDS_USERNAME and CRATERLOG_DASHBOARDS_PASSWORD",
    403: "this user may not write to the tenant",
    404: "give the URL of Dashboards itself, with its base path if it has one",
}


class DashboardsSettings(HttpSettings):
    model_config = SettingsConfigDict(env_prefix="CRATERLOG_DASHBOARDS_", env_ignore_empty=True)


class _Failure(msgspec.Struct):
    id: str
    type: str
    error: Json


class _Imported(msgspec.Struct, rename="camel"):
    success: bool
    success_count: int
    errors: tuple[_Failure, ...] = ()


def install(url: str, objects: list[Json], tenant: str) -> None:
    """Adds the objects, or replaces those with the same ids. Raises unless all of them went in."""
    address, settings = parse_address(url), load(DashboardsSettings)
    name = f"Dashboards at {address.url}"
    if not (tenant and tenant.isascii() and tenant.isprintable() and tenant == tenant.strip()):
        raise UsageError(f"the tenant {tenant!r} is not a name in plain ASCII")
    try:
        response = httpx.post(
            f"{address.url}/api/saved_objects/_import",
            params={"overwrite": "true"},
            headers={"osd-xsrf": "true", "securitytenant": tenant}
            | settings.authorization(address),
            files={"file": ("craterlog.ndjson", to_ndjson(objects), "application/x-ndjson")},
            verify=settings.tls_context(address) or True,
            timeout=settings.timeout_s,
            # Straight to the server, as with OpenSearch.
            trust_env=False,
        )
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        cause = root_cause(error)
        if isinstance(cause, ssl.SSLError):
            raise CraterlogError(f"{name} {settings.tls_problem(cause)}") from None
        reason = getattr(cause, "strerror", None) or type(error).__name__
        raise UnavailableError(f"{name} cannot be reached: {reason}") from None
    if problem := _problem(response, len(objects)):
        raise CraterlogError(f"{name} {shorten(problem, _MAX_REASON_CHARS)}")


def _problem(response: httpx.Response, expected: int) -> str | None:
    status = response.status_code
    if response.is_redirect:
        return f"redirects the request ({status}), as to a sign-in page or to https"
    if status != 200:
        return f"answered {status}: {_HINTS.get(status) or _message(response)}"
    try:
        result = msgspec.json.decode(response.content, type=_Imported)
    except msgspec.DecodeError:
        return f"did not answer as Dashboards does: {_HINTS[404]}"
    if result.success and not result.errors and result.success_count == expected:
        return None
    failures = (f"; {item.type} {item.id}: {_reason(item.error)}" for item in result.errors)
    return f"imported {result.success_count} of {expected} objects" + "".join(failures)


def _reason(error: Json) -> str:
    return str(error.get("message") or error.get("type"))


def _message(response: httpx.Response) -> str:
    try:
        return str(response.json()["message"])
    except (ValueError, LookupError, TypeError):
        return response.reason_phrase
