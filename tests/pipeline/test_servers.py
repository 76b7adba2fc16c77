import pytest

from scripts.servers.cache import require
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
