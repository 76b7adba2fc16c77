"""The real crater server, and the only place that the relay sends requests to."""

import socket
import ssl
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from typing import Any

import httpx

from craterlog_agent.relay.messages import MAX_BODY_BYTES, Reply, Request, end_to_end, header
from craterlog_core.errors import UnavailableError, UsageError

# The agent gives up after 30 seconds and 4 redirects. The relay must not be the first to give up.
TIMEOUT_S = 35.0
MAX_REDIRECTS = 4
_REDIRECTS = (301, 302, 303, 307, 308)


class Upstream:
    def __init__(self, url: str, timeout_s: float = TIMEOUT_S) -> None:
        self.url = _parse(url)
        self._timeout_s = timeout_s
        # A bare transport adds no headers, keeps no cookies and obeys no proxy variables.
        self._transport = httpx.HTTPTransport(
            verify=ssl.create_default_context(),
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=0),
        )

    def forward(self, request: Request) -> Reply:
        """The server's reply, still in its content encoding. Raises UnavailableError.

        A redirect within the server is followed here: the agent would take it for one to another
        host, leave out its token and be refused. Any other redirect is the agent's to follow.
        """
        if not request.target.startswith(b"/"):
            raise UnavailableError("the request's target is not a path")
        deadline_s = time.monotonic() + self._timeout_s
        try:
            url = self.url.copy_with(raw_path=self.url.raw_path.rstrip(b"/") + request.target)
            for _ in range(MAX_REDIRECTS + 1):
                reply = self._send(url, request, deadline_s)
                location = header(reply.headers, b"location")
                if reply.status not in _REDIRECTS or location is None:
                    return reply
                url = url.join(location.decode("latin-1"))
                if (url.scheme, url.netloc) != (self.url.scheme, self.url.netloc):
                    return reply
                if reply.status == 303:
                    headers = end_to_end(request.headers, [b"content-length", b"content-type"])
                    request = Request(b"GET", request.target, headers, b"")
                elif request.rest is not None:
                    raise UnavailableError("cannot redirect a request that was not buffered")
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            # Only these quote no header, and so no token.
            harmless = isinstance(error, httpx.NetworkError | httpx.TimeoutException)
            cause = f"{type(error).__name__}: {error}" if harmless else type(error).__name__
            raise UnavailableError(f"no answer from {self.url.host}: {cause}") from None
        raise UnavailableError(f"more than {MAX_REDIRECTS} redirects")

    def _send(self, url: httpx.URL, request: Request, deadline_s: float) -> Reply:
        headers = [(b"Host", url.netloc), *end_to_end(request.headers, [b"host"])]
        if header(headers, b"content-length") is None:
            if request.rest is not None:
                headers.append((b"Transfer-Encoding", b"chunked"))
            elif len(request.body):
                headers.append((b"Content-Length", b"%d" % len(request.body)))
        cutoff = _Cutoff(deadline_s)
        timeout = httpx.Timeout(max(cutoff.left_s, 0.001)).as_dict()
        outgoing = httpx.Request(
            request.method.decode(),
            url,
            headers=headers,
            stream=_Pieces(request),
            extensions={"timeout": timeout, "trace": cutoff.trace},
        )
        with cutoff, closing(self._transport.handle_request(outgoing)) as response:
            body = bytearray()
            for piece in response.iter_raw():
                body += piece
                if len(body) > MAX_BODY_BYTES:
                    raise UnavailableError(f"the reply is over {MAX_BODY_BYTES} bytes")
        return Reply(response.status_code, response.headers.raw, bytes(body))


class _Cutoff(ExitStack):
    """Cuts the connection at a deadline. httpx limits only each wait, which a drip renews."""

    def __init__(self, deadline_s: float) -> None:
        super().__init__()
        self._deadline_s = deadline_s
        self.push(self._blame_the_deadline)

    @property
    def left_s(self) -> float:
        return self._deadline_s - time.monotonic()

    def trace(self, event: str, info: dict[str, Any]) -> None:
        if event == "connection.connect_tcp.complete":
            # A copy, because TLS takes the original over.
            connection = self.enter_context(info["return_value"].get_extra_info("socket").dup())
            timer = threading.Timer(self.left_s, self._cut, [connection])
            timer.daemon = True
            timer.start()
            self.callback(timer.cancel)

    def _cut(self, connection: socket.socket) -> None:
        with suppress(OSError):
            connection.shutdown(socket.SHUT_RDWR)

    def _blame_the_deadline(self, *_: object) -> None:
        # A reply with no stated length looks whole when it is cut.
        if self.left_s <= 0:
            raise httpx.ReadTimeout("timed out")


class _Pieces(httpx.SyncByteStream):
    def __init__(self, request: Request) -> None:
        self._request = request

    def __iter__(self) -> Iterator[bytes]:
        return self._request.pieces()


def _parse(text: str) -> httpx.URL:
    try:
        url = httpx.URL(text)
    except httpx.InvalidURL as error:
        raise UsageError(f"--upstream: {error}") from None
    if url.scheme not in ("http", "https") or not url.host:
        raise UsageError("--upstream: expected a URL such as https://crater.example")
    if url.userinfo or url.query or url.fragment:
        raise UsageError("--upstream: give the server's URL with no user, query or fragment")
    return url
