"""The HTTP side that faces the agent: one thread and one request for each connection.

A dropped connection ends a crater worker for good, and general-purpose servers drop them at
shutdown, when idle and when they refuse a body. This one answers every connection that it has.
"""

import mmap
import os
import selectors
import socket
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from http.client import responses
from itertools import chain

import h11
import structlog

from craterlog_agent.budget import Budget
from craterlog_agent.relay import metrics
from craterlog_agent.relay.messages import (
    MAX_BODY_BYTES,
    PIECE_BYTES,
    Reply,
    Request,
    end_to_end,
    header,
)
from craterlog_core.errors import CraterlogError, UnavailableError
from craterlog_core.health import Pulse

MAX_CONNECTIONS = 64
_WAIT_FOR_MEMORY_S = 5.0
_SILENT_AGENT_S = 30.0
_SYSTEMD_FIRST_FD = 3
_TRY_AGAIN = Reply(503, [(b"Content-Type", b"application/json")], b'{"status":"slow-down"}')

log = structlog.get_logger()


def open_listener(host: str, port: int) -> socket.socket:
    """The socket that systemd holds for us, if there is one; otherwise a new one."""
    if os.environ.get("LISTEN_PID") == str(os.getpid()) and os.environ.get("LISTEN_FDS") == "1":
        return socket.socket(fileno=_SYSTEMD_FIRST_FD)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=1024)
    except OSError as error:
        reason = str(error.strerror).partition(" (while")[0]
        raise UnavailableError(f"cannot listen on {host}:{port}: {reason}") from None


def serve(
    listener: socket.socket,
    handle: Callable[[Request], Reply],
    memory: Budget,
    stop: threading.Event,
    pulse: Pulse,
) -> None:
    """Once `stop` is set, closes the listener and returns when every connection is answered."""
    listener.setblocking(False)
    with ThreadPoolExecutor(MAX_CONNECTIONS) as threads, selectors.DefaultSelector() as selector:
        selector.register(listener, selectors.EVENT_READ)
        with listener:
            while True:
                stopping = stop.is_set()
                # Closing a listener resets the connections that wait on it, so take them all.
                for connection in _waiting_connections(listener, stop):
                    threads.submit(_answer, connection, handle, memory)
                if stopping:
                    break
                pulse.ready()
                selector.select(0.1)
        pulse.waiting("stopping")


def _waiting_connections(listener: socket.socket, stop: threading.Event) -> Iterator[socket.socket]:
    while True:
        try:
            yield listener.accept()[0]
        except BlockingIOError:
            return
        except OSError as error:
            log.warning("cannot accept a connection", error=str(error))
            stop.wait(0.5)
            return


def _answer(connection: socket.socket, handle: Callable[[Request], Reply], memory: Budget) -> None:
    with connection, suppress(OSError, h11.ProtocolError):
        exchange = _Exchange(connection)
        try:
            if not exchange.read_head():
                return
            with exchange.request(memory) as request:
                reply = handle(request)
        except Exception as error:
            reply = _TRY_AGAIN
            metrics.FAILURES.inc()
            # Other messages can quote a header, and with it the token.
            cause = str(error) if isinstance(error, CraterlogError) else type(error).__name__
            log.warning("asked the agent to try again", error=cause)
        exchange.send(reply)


class _Exchange:
    def __init__(self, connection: socket.socket) -> None:
        connection.settimeout(_SILENT_AGENT_S)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket = connection
        self._http = h11.Connection(h11.SERVER)
        self._head: h11.Request | None = None

    def read_head(self) -> bool:
        """False for a connection that closes without a request, as a port check does."""
        event = self._next_event()
        self._head = event if isinstance(event, h11.Request) else None
        if self._http.they_are_waiting_for_100_continue:
            self._send(h11.InformationalResponse(status_code=100, headers=[]))
        return self._head is not None

    @contextmanager
    def request(self, memory: Budget) -> Iterator[Request]:
        """The request, with its body buffered if the limits allow, and streaming otherwise."""
        assert self._head is not None
        headers = self._head.headers.raw_items()
        if header(headers, b"transfer-encoding"):
            headers = end_to_end(headers, [b"content-length"])
            size_bytes = MAX_BODY_BYTES
        else:
            size_bytes = int(header(headers, b"content-length") or 0)
        request = Request(self._head.method, self._head.target, headers, b"")
        if size_bytes > MAX_BODY_BYTES or not memory.take(size_bytes, _WAIT_FOR_MEMORY_S):
            yield request._replace(rest=self._body_pieces())
            return
        try:
            yield self._buffer_body(request, size_bytes)
        finally:
            memory.give_back(size_bytes)

    def _buffer_body(self, request: Request, size_bytes: int) -> Request:
        # Mapped memory goes back to the system at once; malloc would keep it, in each thread.
        large = size_bytes > 4 * PIECE_BYTES
        buffer = memoryview(mmap.mmap(-1, size_bytes) if large else bytearray(size_bytes))
        filled = 0
        pieces = self._body_pieces()
        for piece in pieces:
            if filled + len(piece) > size_bytes:
                return request._replace(body=buffer[:filled], rest=chain([piece], pieces))
            buffer[filled : filled + len(piece)] = piece
            filled += len(piece)
        return request._replace(body=buffer[:filled])

    def send(self, reply: Reply) -> None:
        # Closing with bytes unread sends a reset, which can overtake the reply.
        with suppress(TimeoutError, h11.RemoteProtocolError):
            for _ in self._body_pieces():
                pass
        headers = end_to_end(reply.headers)
        bodiless = reply.status in (204, 304) or (self._head and self._head.method == b"HEAD")
        if not bodiless and header(headers, b"content-length") is None:
            headers.append((b"Content-Length", b"%d" % len(reply.body)))
        headers.append((b"Connection", b"close"))
        reason = responses.get(reply.status, "")
        self._send(
            h11.Response(status_code=reply.status, headers=headers, reason=reason),
            h11.Data(b"" if bodiless else reply.body),
            h11.EndOfMessage(),
        )

    def _body_pieces(self) -> Iterator[bytes]:
        while self._http.their_state is h11.SEND_BODY:
            if isinstance(event := self._next_event(), h11.Data):
                yield bytes(event.data)

    def _next_event(self) -> object:
        while (event := self._http.next_event()) is h11.NEED_DATA:
            self._http.receive_data(self._socket.recv(PIECE_BYTES))
        return event

    def _send(self, *events: h11.Event) -> None:
        self._socket.sendall(b"".join(self._http.send(event) or b"" for event in events))
