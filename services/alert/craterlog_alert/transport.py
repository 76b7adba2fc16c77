"""One HTTP request to a receiver, and what its answer means."""

import asyncio
import logging
import os
import ssl
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import cache
from http import HTTPStatus
from typing import NamedTuple

import httpx
import msgspec
from standardwebhooks import Webhook

from craterlog_alert.receivers import Receiver

MAX_RETRY_AFTER_S = 3600

# Both log each request's URL, which is the secret.
for _name in ("httpx", "httpcore"):
    logging.getLogger(_name).setLevel(logging.WARNING)


class Answer(NamedTuple):
    error: str | None = None
    """None for success. It never quotes the URL, nor the reply's body, which may echo the URL."""
    status: int | None = None
    retry_after_s: float | None = None


def post(receiver: Receiver, message_id: str, body: object, now: datetime) -> Answer:
    """Blocks for the receiver's time-out at most, and follows no redirect."""
    content = msgspec.json.encode(body)
    headers = {"content-type": "application/json", "user-agent": "craterlog"}
    if receiver.format == "json":
        headers |= {"webhook-id": message_id, "webhook-timestamp": str(int(now.timestamp()))}
        if receiver.keys:
            signatures = (Webhook(k).sign(message_id, now, content.decode()) for k in receiver.keys)
            headers["webhook-signature"] = " ".join(signatures)
    try:
        response = asyncio.run(_request(receiver, headers, content))
    except (TimeoutError, httpx.TimeoutException):
        return Answer(f"no answer within {receiver.timeout_s:g} s")
    except (httpx.HTTPError, httpx.InvalidURL, OSError, ValueError) as error:
        return Answer(_reason(error))
    status = response.status_code
    if response.is_success:
        return Answer(status=status)
    phrase = next((known.phrase for known in HTTPStatus if known == status), "")
    wait_s = _retry_after_s(response.headers.get("retry-after", ""), now)
    return Answer(f"HTTP {status} {phrase}".rstrip(), status, wait_s)


async def _request(receiver: Receiver, headers: dict[str, str], content: bytes) -> httpx.Response:
    # httpx times each read, so a server that trickles bytes would outlast its time-out.
    async with (
        asyncio.timeout(receiver.timeout_s),
        httpx.AsyncClient(timeout=None, follow_redirects=False, verify=_tls()) as client,
        client.stream("POST", receiver.url, headers=headers, content=content) as response,
    ):
        return response


@cache
def _tls() -> ssl.SSLContext:
    return httpx.create_ssl_context()


def _reason(error: BaseException) -> str:
    """The system's own words for the deepest cause."""
    while isinstance(error, ExceptionGroup) or error.__cause__ or error.__context__:
        if isinstance(error, ssl.SSLError):
            break
        deeper = error.exceptions[0] if isinstance(error, ExceptionGroup) else None
        error = deeper or error.__cause__ or error.__context__ or error
    if isinstance(error, ssl.SSLError):
        return f"TLS failed: {getattr(error, 'verify_message', None) or error.reason}"
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno) if error.errno > 0 else str(error.strerror)
    return f"the request failed ({type(error).__name__})"


def _retry_after_s(header: str, now: datetime) -> float | None:
    """`Retry-After` holds seconds or a date."""
    try:
        wait_s = float(header)
    except ValueError:
        try:
            until = parsedate_to_datetime(header)
        except (ValueError, OverflowError):
            return None
        wait_s = (until.replace(tzinfo=until.tzinfo or UTC) - now).total_seconds()
    return min(wait_s, MAX_RETRY_AFTER_S) if wait_s >= 0 else None
