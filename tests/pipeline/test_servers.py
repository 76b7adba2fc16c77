import subprocess
import sys

import pytest

from scripts.servers.cache import require
from scripts.servers.process import free_port
from tests.support.servers import skip_if_unavailable


@pytest.mark.parametrize(
    ("ci", "outcome"), [("", pytest.skip.Exception), ("true", pytest.fail.Exception)]
)
def test_a_missing_server_skips_a_test_but_fails_it_in_ci(monkeypatch, ci, outcome):
    monkeypatch.setenv("CI", ci)
    monkeypatch.setenv("PATH", "")
    with (
        pytest.raises(BaseException, match="java is not installed") as raised,
        skip_if_unavailable(),
    ):
        require("java")
    assert raised.type is outcome


def test_two_processes_are_never_given_the_same_port(pytestconfig):
    ours = {free_port() for _ in range(500)}
    script = "from scripts.servers.process import free_port as f\nfor _ in range(500): print(f())"
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=pytestconfig.rootpath)
    theirs = set(map(int, printed.split()))
    assert len(ours | theirs) == 1000
