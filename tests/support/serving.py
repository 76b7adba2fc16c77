"""An HTTP server on loopback, for a handler that stands in for a service."""

import threading
from contextlib import contextmanager
from http.server import ThreadingHTTPServer

from scripts.servers.process import HOST


@contextmanager
def serving(handler, tls=None):
    """Gives its URL."""
    handler.log_message = lambda *_: None
    with ThreadingHTTPServer((HOST, 0), handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"{'https' if tls else 'http'}://{HOST}:{server.server_port}"
        finally:
            server.shutdown()
