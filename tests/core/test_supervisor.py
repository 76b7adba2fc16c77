import signal
import threading

import pytest

from craterlog_core import supervisor
from craterlog_core.errors import CraterlogError, StoreError


def test_one_failure_drains_the_other_services_and_is_raised():
    drained = []

    def failing(stop, pulse):
        raise StoreError("the store is too new")

    with pytest.raises(StoreError, match="too new"):
        supervisor.run_services({"a": lambda stop, _: drained.append(stop.wait(60)), "b": failing})
    assert drained == [True]


def test_a_service_that_ignores_the_signal_is_named(monkeypatch):
    monkeypatch.setattr(supervisor, "DRAIN_S", 0.1)
    handler, released = signal.getsignal(signal.SIGTERM), threading.Event()

    def stubborn(stop, pulse):
        signal.raise_signal(signal.SIGTERM)
        released.wait(60)

    with pytest.raises(CraterlogError, match="index did not stop"):
        supervisor.run_services({"index": stubborn})
    [thread] = [thread for thread in threading.enumerate() if thread.name == "index"]
    released.set()
    thread.join()  # or it logs its end after pytest has stopped capturing
    assert signal.getsignal(signal.SIGTERM) == handler
