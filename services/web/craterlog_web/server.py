"""The application on a socket."""

import os
import socket

import uvicorn
from starlette.types import ASGIApp

from craterlog_core.errors import CraterlogError

_DRAIN_S = 10


def listen(host: str, port: int) -> socket.socket:
    """Binds before anything is served, so that a busy port gets one clear line."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such host"
        raise CraterlogError(
            f"cannot listen on {host}:{port}: {reason}; choose another with --listen"
        ) from None
    # asyncio sets this only on sockets that it made. Without it each page waits 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def address_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def make_server(app: ASGIApp) -> uvicorn.Server:
    return uvicorn.Server(
        uvicorn.Config(
            app,
            http="h11",
            ws="none",
            lifespan="off",
            interface="asgi3",
            log_config=None,
            log_level="warning",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=_DRAIN_S,
            # The longest query that the parser takes, with each character escaped.
            h11_max_incomplete_event_size=128 * 1024,
        )
    )
