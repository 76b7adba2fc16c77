"""Options that name a port to listen on."""

from typing import Annotated

import typer

from craterlog_core.errors import UsageError

MetricsListen = Annotated[
    str | None,
    typer.Option(
        "--metrics-listen",
        envvar="CRATERLOG_METRICS_LISTEN",
        metavar="HOST:PORT",
        help="Serve /metrics, /healthz and /readyz here.",
    ),
]


def parse_listen(option: str, text: str) -> tuple[str, int]:
    """The host and port of `HOST:PORT` or `[IPV6]:PORT`. A port alone means loopback."""
    host, _, port = text.rpartition(":")
    if not (port.isascii() and port.isdigit() and len(port) <= 5 and int(port) <= 65535):
        raise UsageError(f"{option} {text}: expected HOST:PORT, such as 127.0.0.1:9464")
    return host.strip("[]") or "127.0.0.1", int(port)
