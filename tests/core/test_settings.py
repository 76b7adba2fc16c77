import pytest
from pydantic import SecretStr

from craterlog_core.errors import UsageError
from craterlog_core.settings import secret


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("ending", ["", "\n", "\r\n"])
def test_a_secret_file_gives_the_same_however_it_was_saved(tmp_path, encoding, ending):
    (tmp_path / "secret").write_bytes(f"hörse battery {ending}".encode(encoding))
    assert secret(None, tmp_path / "secret") == "hörse battery "


def test_the_variable_beats_the_file(tmp_path):
    assert secret(SecretStr("horse"), tmp_path / "absent") == "horse"


def test_an_unreadable_secret_file_is_named(tmp_path):
    with pytest.raises(UsageError, match="absent: No such file"):
        secret(None, tmp_path / "absent")
