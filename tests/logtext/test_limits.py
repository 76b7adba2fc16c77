import re

import pytest

from craterlog_core.records import MAX_LOG_BYTES
from craterlog_logtext.decode import readable
from craterlog_logtext.display import printable
from craterlog_logtext.limits import HeadAndTail, cut_to_limit

LONG = "first\n" + "[INFO] [stdout] a line of the middle\n" * 400_000 + "last\n"


def test_a_log_at_the_limit_is_untouched():
    gathered = HeadAndTail()
    gathered.add(b"x" * MAX_LOG_BYTES)
    assert gathered.log() == b"x" * MAX_LOG_BYTES


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_longer_one_keeps_its_head_and_tail_and_says_how_much_is_gone(encoding):
    log = LONG.encode(encoding)
    cut = cut_to_limit(log)
    text = readable(cut).decode()
    notice = re.search(
        r"\n\[WARN\] craterlog cut this log here, leaving out (\d+) bytes\n(?=\[INFO\] \[)", text
    )

    assert len(cut) <= MAX_LOG_BYTES
    assert (text[:6], text[-5:]) == ("first\n", "last\n")
    assert int(notice[1]) == len(log) - len(cut) + len(notice[0]) * (
        2 if encoding == "utf-16" else 1
    )


def test_the_cut_does_not_depend_on_how_the_log_arrived():
    log, gathered = LONG.encode(), HeadAndTail()
    for start in range(0, len(log), 50_001):
        gathered.add(log[start : start + 50_001])
    assert gathered.log() == cut_to_limit(log)


def test_what_could_steer_a_terminal_is_spelled_out():
    assert (
        printable("\x1b]0;é\x07\x9b\r\n\u202e\udc80\t")
        == "\\x1b]0;é\\x07\\x9b\\r\\n\\u202e\\udc80\t"
    )
