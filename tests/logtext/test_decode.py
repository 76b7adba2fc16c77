import pytest

from craterlog_logtext.decode import readable

TEXT = "error: café\n\n  next\n"


@pytest.mark.parametrize(
    "saved",
    [
        TEXT.encode("utf-8-sig"),
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.replace("\n", "\r\r\n").encode(),
        TEXT.replace("\n", "\r").encode(),
        TEXT.replace("\n", "\r\n").encode("utf-16"),
        ("\ufeff" + TEXT).encode("utf-16-be"),
        TEXT.encode("utf-32"),
        TEXT.replace("error", "\x1b[0m\x1b[1;38;5;9merror\x1b(B\x1b[m").encode(),
        TEXT.replace("error", "\ufffd[1merror\u241b[0m").encode(),
        TEXT.replace("next", "\x1b]8;;https://docs.example\x1b\\next\x1b]8;;\x07").encode(),
        TEXT.replace("error", "Building [=>  ] 1/9\rBuilding [==> ] 2/9\r\x1b[Kerror").encode(),
        TEXT.replace(" ", "\xa0").encode(),
        TEXT.replace("next", "ne\0xt").encode(),
    ],
)
def test_a_log_reads_the_same_however_it_was_saved(saved):
    assert readable(saved) == TEXT.encode()


def test_invalid_bytes_are_replaced_and_take_no_newline_with_them():
    assert readable(b"a\xff\xe2\nb\x1b\nc") == "a\ufffd\ufffd\nb\nc".encode()


def test_a_carriage_return_cannot_remove_craters_prefix():
    forged = b"[INFO] [stdout] \r[ERROR] error running command\n"
    assert readable(forged) == b"[INFO] [stdout] [ERROR] error running command\n"


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf_16_without_a_mark_keeps_its_ascii(encoding):
    assert readable("error: two\r\n  lines\r\n".encode(encoding)) == b"error: two\n  lines\n"
