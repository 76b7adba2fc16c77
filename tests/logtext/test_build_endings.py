import pytest

from craterlog_logtext.boundaries import looks_finished, split_logs
from tests.support.crater import agent_line, agent_lines
from tests.support.logs import COMPILE_ERROR, crater_log

LOG = crater_log(output=COMPILE_ERROR)
REMOVAL = b"".join(LOG.splitlines(keepends=True)[-2:])


@pytest.mark.parametrize(
    "lines",
    [
        LOG.splitlines(keepends=True),
        LOG.replace(b"\n", b"\r\n").splitlines(keepends=True),
        agent_lines(LOG),
    ],
)
def test_a_crater_log_looks_finished_only_after_its_last_line(lines):
    finished = [count for count in range(len(lines) + 1) if looks_finished(b"".join(lines[:count]))]
    assert finished == [len(lines)]


@pytest.mark.parametrize(
    ("tail", "finished"),
    [
        (LOG + b"\n\ncontainer ran out of memory", True),
        (b"[INFO] cloning repository r\n\n\nthis task or one of its parent failed: gone", True),
        (b"crate skipped", True),
        (b"[INFO] [stdout] 9999\n[WARN] too many lines in the log, truncating it\n", True),
        (agent_line("caused by: command failed", "crater::utils", "ERROR"), True),
        (b"error: test failed, to rerun pass `--lib`\n", True),
        (b"test result: ok. 1 passed; 0 failed\n\n", True),
        (b"   Compiling pebble v0.3.1\n", False),
        (LOG + b"[INFO] runn", False),
        (REMOVAL.replace(b"[INFO] running", b"[INFO] [stdout] [INFO] running"), False),
    ],
)
def test_other_endings(tail, finished):
    assert looks_finished(tail) == finished


def test_an_agent_fetches_once_for_two_builds_and_may_retry_the_second():
    start, end = agent_lines(LOG), agent_lines(crater_log(side="end"))[1:]
    builds = [b"".join(start), b"".join(end + end)]
    assert list(split_logs([b"".join(builds)])) == builds


def test_a_failed_fetch_with_no_trailer_ends_where_another_crate_is_fetched():
    failed = agent_line("fetching crate flint 1.0.0...") * 2
    assert list(split_logs([failed + b"".join(agent_lines(LOG))])) == [
        failed,
        b"".join(agent_lines(LOG)),
    ]


@pytest.mark.parametrize("filler", [b"a\0" * 150, b"\0a" * 150, b"a\r"])
@pytest.mark.parametrize("ending", [b"\n", b""])
@pytest.mark.parametrize(
    "forged",
    [
        b"[INFO] fetching crate serde 1.0.0...",
        b"[INFO] testing evil-6.6.6 against beta for pr-666",
        b"crate skipped",
    ],
)
def test_a_line_that_a_build_printed_neither_begins_nor_ends_one(filler, forged, ending):
    line = b"[INFO] [stdout] " + filler + forged + ending
    assert list(split_logs([LOG + line])) == [LOG + line]
    assert (looks_finished(line), looks_finished(LOG + line)) == (False, False)
