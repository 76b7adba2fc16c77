"""The Kafka and OpenSearch that `make servers` leaves running, described in `.servers/`."""

import os
import shutil
import signal
import subprocess
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from scripts.servers.kafka import KafkaBroker
from scripts.servers.opensearch import OpenSearchNode

STATE = Path(__file__).resolve().parents[2] / ".servers"
_NAMES = ("kafka", "opensearch")


def addresses() -> dict[str, str]:
    """Return the variables in `.servers/env`, or none unless both servers are running."""
    if not (STATE / "env").exists() or not all(_pid(name) for name in _NAMES):
        return {}
    lines = (STATE / "env").read_text().splitlines()
    return dict(line.removeprefix("export ").split("=", 1) for line in lines)


def start(*, frugal: bool = True) -> None:
    """Start both servers unless they are running, and return when both answer."""
    if addresses():
        return
    stop()
    STATE.mkdir()
    kafka, opensearch = KafkaBroker(frugal=frugal), OpenSearchNode(frugal=frugal)
    with ExitStack() as on_failure:
        on_failure.callback(shutil.rmtree, STATE)
        for server in (opensearch, kafka):
            on_failure.callback(server.remove)
            (STATE / server.name).symlink_to(server.folder)
        for server in (opensearch, kafka):
            server.launch(detached=True)
            if server.process:
                (STATE / f"{server.name}.pid").write_text(str(server.process.pid))
        kafka.wait()
        opensearch.wait()
        on_failure.pop_all()
    (STATE / "env").write_text(
        f"export CRATERLOG_KAFKA={kafka.address}\nexport CRATERLOG_STORE={opensearch.url}\n"
    )


def stop() -> None:
    """End both servers and delete their data."""
    for name in _NAMES:
        if pid := _pid(name):
            with suppress(ProcessLookupError):
                os.killpg(pid, signal.SIGKILL)
        while _pid(name):
            time.sleep(0.1)
        if (STATE / name).is_symlink():
            shutil.rmtree((STATE / name).readlink(), ignore_errors=True)
    shutil.rmtree(STATE, ignore_errors=True)


def _pid(name: str) -> int | None:
    """Return the server's process id, having checked that no other program took it over."""
    try:
        pid = int((STATE / f"{name}.pid").read_text())
        folder = (STATE / name).readlink()
    except (OSError, ValueError):
        return None
    return pid if os.fsencode(folder) in _command_line(pid) else None


def _command_line(pid: int) -> bytes:
    if not Path("/proc/self").exists():
        command = ["/bin/ps", "-ww", "-o", "args=", "-p", str(pid)]
        return subprocess.run(command, capture_output=True, check=False).stdout
    try:
        return Path(f"/proc/{pid}/cmdline").read_bytes()
    except OSError:
        return b""
