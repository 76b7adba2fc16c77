"""Runs services side by side in one process, until a signal or a failure."""

import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext

import structlog

from craterlog_core.errors import CraterlogError
from craterlog_core.health import Pulse, serve_health

Service = Callable[[threading.Event, Pulse], None]
"""Works until the event is set, then finishes what it has in hand and returns."""

DRAIN_S = 30

log = structlog.get_logger()


@contextmanager
def stop_on_signals() -> Iterator[threading.Event]:
    """An event that SIGTERM or Ctrl-C sets. A second signal ends the process at once."""
    stop = threading.Event()
    previous = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}

    def on_signal(*_: object) -> None:
        for number in previous:
            signal.signal(number, signal.SIG_DFL)
        # The handler may have interrupted `stop.wait()` while it holds the event's lock.
        threading.Thread(target=stop.set).start()

    for number in previous:
        signal.signal(number, on_signal)
    try:
        yield stop
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def run_services(services: Mapping[str, Service], listen: tuple[str, int] | None = None) -> None:
    """Runs each service in a thread. If one fails, stops the others and raises its error."""
    pulses = [Pulse(name) for name in services]
    failures: list[Exception] = []

    def run(pulse: Pulse, stop: threading.Event) -> None:
        structlog.contextvars.bind_contextvars(service=pulse.name)
        try:
            services[pulse.name](stop, pulse)
            log.info("stopped")
        except Exception as error:
            failures.append(error)
        finally:
            stop.set()

    with stop_on_signals() as stop, serve_health(listen, pulses) if listen else nullcontext():
        threads = [
            threading.Thread(target=run, args=[pulse, stop], name=pulse.name, daemon=True)
            for pulse in pulses
        ]
        for thread in threads:
            thread.start()
        # Python runs signal handlers in this thread only, and only when it wakes.
        while not stop.wait(0.2):
            pass
        deadline = time.monotonic() + DRAIN_S
        for thread in threads:
            thread.join(max(deadline - time.monotonic(), 0))
    if failures:
        raise failures[0]
    if late := [thread.name for thread in threads if thread.is_alive()]:
        raise CraterlogError(
            f"{', '.join(late)} did not stop within {DRAIN_S} s; unfinished work will be redone"
        )
