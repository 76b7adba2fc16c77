"""`craterlog relay`"""

import socket
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from craterlog.cli import options
from craterlog.cli.listen import MetricsListen, parse_listen

app = options.new_app()


@app.command()
def relay(
    upstream: Annotated[
        str,
        typer.Option(envvar="CRATERLOG_UPSTREAM", metavar="URL", help="The real crater server."),
    ],
    listen: Annotated[
        str,
        typer.Option(
            envvar="CRATERLOG_RELAY_LISTEN",
            metavar="HOST:PORT",
            help="The address to give the agent in place of the server's.",
        ),
    ] = "127.0.0.1:8787",
    host: Annotated[
        str | None,
        typer.Option(
            envvar="CRATERLOG_HOST",
            metavar="NAME",
            help="What builds from this machine are filed under. Its host name unless given.",
        ),
    ] = None,
    spool_folder: Annotated[
        Path,
        typer.Option(
            "--spool",
            envvar="CRATERLOG_SPOOL",
            metavar="FOLDER",
            help="Where results wait until the pipeline has them.",
        ),
    ] = Path("craterlog-spool"),
    spool_limit_mib: Annotated[
        float,
        typer.Option(
            envvar="CRATERLOG_SPOOL_LIMIT_MIB",
            metavar="MIB",
            min=0,
            max=1024**2,
            callback=options.a_number,
            help="The most disk space that the spool takes. Past it, results are only forwarded.",
        ),
    ] = 512,
    metrics_listen: MetricsListen = None,
    rules: options.RuleFiles = None,
    kafka: options.Kafka = None,
    location: options.StoreLocation = options.DEFAULT_STORE,
    prefix: options.Prefix = options.DEFAULT_PREFIX,
) -> None:
    """Stand between a crater agent and its server, and copy each result into the pipeline."""
    from craterlog.cli.ship import check_sink, open_sink
    from craterlog_agent.relay.server import open_listener
    from craterlog_agent.relay.service import run_relay, tune_process
    from craterlog_agent.relay.spool import Spool
    from craterlog_agent.relay.upstream import Upstream
    from craterlog_core.health import Pulse, serve_health
    from craterlog_core.logs import configure_logging
    from craterlog_core.supervisor import stop_on_signals

    server = Upstream(upstream)
    address = parse_listen("--listen", listen)
    health = parse_listen("--metrics-listen", metrics_listen) if metrics_listen else None
    check_sink(kafka, location, prefix, rules)
    configure_logging()
    tune_process()
    pulse = Pulse("relay")
    spool = Spool(spool_folder, int(spool_limit_mib * 1024**2))
    with stop_on_signals() as stop, serve_health(health, [pulse]) if health else nullcontext():
        run_relay(
            open_listener(*address),
            server,
            spool,
            partial(open_sink, kafka, location, prefix, rules),
            host=host or socket.gethostname(),
            stop=stop,
            pulse=pulse,
        )
