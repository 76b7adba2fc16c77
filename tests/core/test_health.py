import httpx
import pytest

from craterlog_core.errors import CraterlogError
from craterlog_core.health import STUCK_AFTER_S, Pulse, serve_health


def test_waiting_is_alive_but_not_ready_and_a_stuck_loop_is_neither():
    now = [0]
    pulse = Pulse("index", clock=lambda: now[0])
    with (
        serve_health(("127.0.0.1", 0), [pulse]) as port,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as client,
    ):

        def probes():
            return [(r.status_code, r.text) for r in map(client.get, ["/healthz", "/readyz"])]

        assert probes() == [(200, "ok\n"), (503, "index: starting\n")]
        pulse.waiting("the store is down")
        assert probes() == [(200, "ok\n"), (503, "index: the store is down\n")]
        assert 'craterlog_service_ready{service="index"} 0.0' in client.get("/metrics").text
        pulse.ready()
        assert probes() == [(200, "ok\n"), (200, "ok\n")]
        now[0] = STUCK_AFTER_S
        assert probes() == [(503, "index: stuck\n"), (503, "index: stuck\n")]
        assert client.get("/").status_code == 404


def test_a_port_in_use_is_named():
    with (
        serve_health(("127.0.0.1", 0), []) as port,
        pytest.raises(CraterlogError, match=f"cannot listen on 127.0.0.1:{port}: Address already"),
        serve_health(("127.0.0.1", port), []),
    ):
        pass
