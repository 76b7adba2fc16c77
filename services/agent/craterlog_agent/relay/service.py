"""The relay, put together."""

import socket
import threading
from collections.abc import Callable

import structlog

from craterlog_agent.relay import metrics
from craterlog_agent.relay.calls import Call
from craterlog_agent.relay.drain import Drain
from craterlog_agent.relay.messages import Reply, Request
from craterlog_agent.relay.recorder import Recorder
from craterlog_agent.relay.server import serve
from craterlog_agent.relay.spool import Spool
from craterlog_agent.relay.timing import this_moment
from craterlog_agent.relay.upstream import Upstream
from craterlog_agent.sinks import ChunkSink
from craterlog_core.health import Pulse

# The port is closed by then, so a longer wait for the pipeline would keep the agent waiting.
LAST_DELIVERY_S = 5.0

log = structlog.get_logger()


def run_relay(
    listener: socket.socket,
    upstream: Upstream,
    spool: Spool,
    open_sink: Callable[[], ChunkSink],
    *,
    host: str,
    stop: threading.Event,
    pulse: Pulse,
) -> None:
    """Relays until `stop` is set, then answers the requests in hand and delivers what it can."""
    recorder = Recorder(spool, host)

    def relay(request: Request) -> Reply:
        arrived = this_moment()
        reply = None
        try:
            reply = upstream.forward(request)
            return reply
        finally:
            call = Call(request, reply, arrived, this_moment())
            recorder.observe(call)
            if reply:
                metrics.REQUESTS.labels(call.name, reply.status).inc()
                metrics.UPSTREAM_SECONDS.observe(call.answered.steady_s - arrived.steady_s)

    nothing_more_comes = threading.Event()
    drain = threading.Thread(
        target=Drain(spool, open_sink).run, args=[nothing_more_comes], name="drain", daemon=True
    )
    drain.start()
    address, port = listener.getsockname()[:2]
    log.info("relaying", address=address, port=port, upstream=str(upstream.url), waiting=len(spool))
    try:
        serve(listener, relay, stop, pulse)
    finally:
        recorder.close()
        nothing_more_comes.set()
        drain.join(LAST_DELIVERY_S)
        spool.close()
    log.info("stopped", waiting=len(spool))
