"""Who may read: the Host check on loopback, and the token."""

import hmac
import time
from collections.abc import Collection
from ipaddress import ip_address
from urllib.parse import parse_qs, quote, urlsplit

from msgspec import Struct
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from craterlog_web.problems import explain

PROBES = ("/healthz", "/readyz")
COOKIE = "craterlog_session"
SESSION_S = 30 * 24 * 3600
_MAX_FORM_BYTES = 4096


class Access(Struct, frozen=True, kw_only=True):
    token: str | None = None
    hosts: Collection[str] | None = ()
    """The names to answer to besides loopback's own, or None for any."""

    def __repr__(self) -> str:
        return f"Access(token={self.token and '...'}, hosts={self.hosts})"


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Gate:
    """ASGI middleware that lets through only what `access` allows."""

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app = app
        self._hosts = access.hosts
        self._token = (access.token or "").encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer = await self._refusal(Request(scope, receive))
        await (answer or self._app)(scope, receive, send)

    async def _refusal(self, request: Request) -> Response | None:
        path = request.scope["path"]
        if path in PROBES:
            return None
        if not self._answers_to(request.headers.get("host", "")):
            # Any site can point its own name at 127.0.0.1, and then read what is served there.
            return PlainTextResponse(
                "craterlog listens on loopback, and answers only to localhost and to the host of"
                " --web-url.\n",
                421,
            )
        if not self._token or path.startswith("/static/"):
            return None
        reason = "a token is needed"
        if request.method == "POST":
            if self._is_token(await _typed_token(request)):
                return self._sign_in(request)
            reason = "that is not the token"
        elif self._has_token(request) or self._has_session(request):
            return None
        return explain(request, HTTPException(401, reason, {"WWW-Authenticate": "Bearer"}))

    def _answers_to(self, header: str) -> bool:
        if self._hosts is None:
            return True
        try:
            address = urlsplit(f"//{header}")
        except ValueError:
            return False
        host = address.hostname or ""
        plain = address.netloc == header and "@" not in header
        return plain and (is_loopback(host) or host in self._hosts)

    def _is_token(self, given: str) -> bool:
        return hmac.compare_digest(given.strip().encode(), self._token)

    def _has_token(self, request: Request) -> bool:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        return scheme.lower() == "bearer" and self._is_token(given)

    def _session(self, expires: str) -> str:
        """Proof of having known the token. Any replica can check it; a new token voids it."""
        signature = hmac.new(self._token, f"session until {expires}".encode(), "sha256")
        return f"{expires}.{signature.hexdigest()}"

    def _has_session(self, request: Request) -> bool:
        cookie = request.cookies.get(COOKIE, "")
        expires = cookie.partition(".")[0]
        genuine = hmac.compare_digest(cookie.encode(), self._session(expires).encode())
        return genuine and int(expires) > time.time()

    def _sign_in(self, request: Request) -> Response:
        # The form posts to the page that was asked for. One slash keeps the way back on this host.
        path = "/" + quote(request.scope["raw_path"].lstrip(b"/"), safe="/%")
        query = quote(request.scope["query_string"], safe="%&=+:*")
        response = RedirectResponse(f"{path}?{query}" if query else path, 303)
        response.set_cookie(
            COOKIE,
            self._session(str(int(time.time()) + SESSION_S)),
            max_age=SESSION_S,
            httponly=True,
            secure=request.headers.get("origin", "").startswith("https://"),
            samesite="lax",
        )
        return response


async def _typed_token(request: Request) -> str:
    body = b""
    try:
        async for part in request.stream():
            body += part
            if len(body) > _MAX_FORM_BYTES:
                return ""
    except ClientDisconnect:
        return ""
    return parse_qs(body.decode(errors="replace")).get("token", [""])[0]
