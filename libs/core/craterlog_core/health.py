"""Liveness, readiness and Prometheus metrics over HTTP."""

import socket
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import structlog
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, Gauge, generate_latest

from craterlog_core.errors import CraterlogError

STUCK_AFTER_S = 300

READY = Gauge("craterlog_service_ready", "1 while the service can do its work.", ["service"])
HEARTBEAT = Gauge(
    "craterlog_service_heartbeat_timestamp_seconds",
    "When the service's loop last came round.",
    ["service"],
)

log = structlog.get_logger()


class Pulse:
    """What a service's loop says of itself each time it comes round.

    A service that waits for a server is alive but not ready: a restart would not help it.
    """

    def __init__(self, name: str, clock: Callable[[], float] = time.monotonic) -> None:
        self.name = name
        self.problem: str | None = "starting"
        self._clock = clock
        self._beat()

    def ready(self) -> None:
        if self.problem is not None:
            log.info("ready", service=self.name)
        self.problem = None
        self._beat()

    def waiting(self, reason: str) -> None:
        """Logs the reason, unless it is the same as last time."""
        if reason != self.problem:
            log.warning("waiting", service=self.name, reason=reason)
        self.problem = reason
        self._beat()

    @property
    def alive(self) -> bool:
        return self._clock() - self._beaten_at < STUCK_AFTER_S

    def _beat(self) -> None:
        self._beaten_at = self._clock()
        HEARTBEAT.labels(self.name).set_to_current_time()
        READY.labels(self.name).set(self.problem is None)


@contextmanager
def serve_health(address: tuple[str, int], pulses: Sequence[Pulse]) -> Iterator[int]:
    """Serves /metrics, /healthz and /readyz from a thread, and gives the port."""

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            status, body = _answer(self.path.partition("?")[0], pulses)
            self.send_response(status)
            self.send_header("Content-Type", CONTENT_TYPE_PLAIN_0_0_4)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            """Probes come every few seconds, and would drown the log."""

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET

        def handle_error(self, *_: object) -> None:
            log.debug("health request failed", exc_info=True)

    try:
        server = Server(address, Handler)
    except OSError as error:
        raise CraterlogError(
            f"cannot listen on {address[0]}:{address[1]}: {error.strerror}"
        ) from None
    with server:
        threading.Thread(target=server.serve_forever, args=[0.1], daemon=True).start()
        log.info("serving metrics", host=address[0], port=server.server_port)
        try:
            yield server.server_port
        finally:
            server.shutdown()


def _answer(path: str, pulses: Sequence[Pulse]) -> tuple[HTTPStatus, bytes]:
    if path == "/metrics":
        return HTTPStatus.OK, generate_latest()
    if path not in ("/healthz", "/readyz"):
        return HTTPStatus.NOT_FOUND, b"try /metrics, /healthz or /readyz\n"
    problems = [f"{pulse.name}: stuck\n" for pulse in pulses if not pulse.alive]
    if path == "/readyz":
        problems += [f"{pulse.name}: {pulse.problem}\n" for pulse in pulses if pulse.problem]
    if problems:
        return HTTPStatus.SERVICE_UNAVAILABLE, "".join(problems).encode(errors="replace")
    return HTTPStatus.OK, b"ok\n"
