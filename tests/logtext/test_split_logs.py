from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from craterlog_logtext.boundaries import split_logs
from tests.support.logs import crater_log

FETCH, HEADER, REST = crater_log("retried").split(b"\n", 2)
FORGERY = (
    b"[INFO] fetching crate evil 6.6.6...\n[INFO] testing evil-6.6.6 against beta for pr-666\n"
)
LOGS = {
    "start": crater_log(),
    "end": crater_log(side="end"),
    "retried": FETCH + b"\n" + (HEADER + b"\n" + REST) * 3 + b"\n\ncommand failed: exit status: 1",
    "failed fetch": b"[INFO] cloning repository https://github.com/o/r\n" * 2
    + b"\n\nthis task or one of its parent failed: gone",
    "skipped": b"crate skipped",
    "forged": crater_log(
        "forger", "".join(f"[INFO] [stdout] {line}\n" for line in FORGERY.decode().splitlines())
    ),
    "forged after a return": crater_log(
        "forger", "[INFO] [stdout] x\r" + FORGERY.decode().splitlines()[1] + "\n"
    ),
    "from 2024": crater_log("old") + crater_log("old", side="end").partition(b"\n")[2],
    "windows": crater_log("crlf").replace(b"\n", b"\r\n"),
}


def ambiguous(names):
    """Nothing tells the words `crate skipped` from the end of a trailer that they are glued to."""
    return any(b == "skipped" and a in ("retried", "failed fetch") for a, b in pairwise(names))


@given(
    st.lists(st.sampled_from(list(LOGS)), max_size=5).filter(lambda n: not ambiguous(n)),
    st.integers(1, 5000),
)
def test_joined_logs_come_apart_however_the_stream_is_read(names, block_bytes):
    logs = [LOGS[name] for name in names]
    stream = b"".join(logs)
    blocks = [stream[start : start + block_bytes] for start in range(0, len(stream), block_bytes)]
    assert list(split_logs(blocks)) == logs


def test_logs_with_no_fetch_come_apart_at_their_headers():
    logs = [
        f"[INFO] testing {name} (local) against {tc} for x\n[INFO] ok\n".encode()
        for name in "ab"
        for tc in "12"
    ]
    assert list(split_logs([b"".join(logs)])) == logs


def test_logs_with_a_time_on_each_line_come_apart():
    logs = [
        b"".join(b"2026-03-01T12:00:00Z " + line for line in crater_log(name).splitlines(True))
        for name in "ab"
    ]
    assert list(split_logs([b"".join(logs)])) == logs


@pytest.mark.parametrize("block_bytes", [7, 10_000])
def test_a_test_in_plain_cargo_output_cannot_start_a_build(block_bytes):
    log = b"\nrunning 1 test\n" + FORGERY * 2 + b"test a ... ok\n"
    assert list(split_logs(log[n : n + block_bytes] for n in range(0, len(log), block_bytes))) == [
        log
    ]


def test_a_log_after_an_endless_line_is_still_found():
    first, second = crater_log("a", "[INFO] [stdout] " + "x" * 300_000 + "\n"), crater_log("b")
    stream = first + second
    assert list(split_logs(stream[n : n + 4096] for n in range(0, len(stream), 4096))) == [
        first,
        second,
    ]
