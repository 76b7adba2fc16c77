"""One server process, with its configuration, data and log in one folder."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Self

HOST = "127.0.0.1"
# The optimising compiler costs more CPU than it saves in a JVM that lives for minutes.
FRUGAL_JVM = ("-XX:TieredStopAtLevel=1", "-XX:ReservedCodeCacheSize=128m")
# Below the ports that the system gives to outgoing connections.
_BLOCKS = range(20_000, 32_000, 100)


class StartError(Exception):
    """A server exited or stayed silent. The message ends with its log."""


def free_port() -> int:
    """Return an unused port that neither another test process nor a connection will take."""
    return next(_ports)


def _unused_ports() -> Iterator[int]:
    # A server binds its port late, and lets go of it over a restart. So each process claims a
    # block of ports by holding the first of them.
    with ExitStack() as claims:
        for first in _BLOCKS:
            if _bind(claims.enter_context(socket.socket()), first):
                yield from filter(_is_unused, range(first + 1, first + _BLOCKS.step))


def _is_unused(port: int) -> bool:
    with socket.socket() as probe:
        return _bind(probe, port)


def _bind(holder: socket.socket, port: int) -> bool:
    try:
        holder.bind((HOST, port))
    except OSError:
        return False
    return True


_ports = _unused_ports()


class Server(ABC):
    """A server that keeps its ports and data over restarts. As a context, it starts and goes."""

    user: str | None = None

    def __init__(self, name: str) -> None:
        self.name = name
        self.folder = Path(tempfile.mkdtemp(prefix=f"craterlog-{name}-"))
        self.log = self.folder / "server.log"
        self.process: subprocess.Popen[bytes] | None = None

    @abstractmethod
    def prepare(self) -> tuple[list[str], dict[str, str]]:
        """Install and configure the server; return its command and extra variables."""

    @abstractmethod
    def answers(self) -> bool:
        """Say whether the server is ready for work."""

    def launch(self, *, detached: bool = False) -> None:
        """Start without waiting. Unless detached, a signal to our group ends it too."""
        command, variables = self.prepare()
        if self.user:
            for path in (self.folder, *self.folder.rglob("*")):
                shutil.chown(path, self.user)
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                command,
                cwd=self.folder,
                env=os.environ | variables,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                user=self.user,
                start_new_session=detached,
            )

    def wait(self, timeout_s: float = 300) -> None:
        """Block until the server answers, or raise `StartError`."""
        deadline = time.monotonic() + timeout_s
        while not self.answers():
            if self.process is None or self.process.poll() is not None:
                raise StartError(f"{self.name} exited:\n{self._log_tail()}")
            if time.monotonic() > deadline:
                raise StartError(f"{self.name} was silent for {timeout_s} s:\n{self._log_tail()}")
            time.sleep(0.2)

    def start(self) -> None:
        """Start the server and wait until it answers."""
        self.launch()
        self.wait()

    def stop(self, timeout_s: float = 60) -> None:
        """Shut the server down cleanly, killing it if that takes too long."""
        if self.process:
            self.process.terminate()
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(timeout_s)
        self.kill()

    def kill(self) -> None:
        """End the server as `kill -9` does."""
        if self.process:
            self.process.kill()
            self.process.wait()
        self.process = None

    def restart(self) -> None:
        """Stop the server and start it on the same ports and data."""
        self.stop()
        self.start()

    def remove(self) -> None:
        """Kill the server and delete its data."""
        self.kill()
        shutil.rmtree(self.folder, ignore_errors=True)

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.remove()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()

    def _log_tail(self) -> str:
        # Kafka's account of its shutdown is longer than the tail, and would hide the cause.
        log = self.log.read_text(errors="replace")
        errors = [line for line in log.splitlines() if "ERROR" in line or "Caused by" in line]
        return "\n".join([*errors[-10:], "...", log[-2000:]])


@contextmanager
def running(*servers: Server) -> Iterator[None]:
    """Start servers side by side, which a quorum needs, and remove them afterwards."""
    with ExitStack() as stack:
        for server in servers:
            stack.callback(server.remove)
        for server in servers:
            server.launch()
        for server in servers:
            server.wait()
        yield
