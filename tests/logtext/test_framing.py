import pytest

from craterlog_logtext.framing import read_frame


def canonical(log):
    return read_frame(log).text


TODAY = b"[INFO] running `cargo`\n[INFO] [stdout] one\n[INFO] [stderr]   two\n[ERROR] three\n"


def each_line(prefix, text=TODAY):
    return b"".join(prefix + line for line in text.splitlines(keepends=True))


@pytest.mark.parametrize(
    "prefix",
    [
        b"2026-03-01T12:00:00.1234567Z ",
        b"2026-03-01T12:00:00.123456Z 01O ",
        b"[2026-03-01 12:00:00] ",
        b"[12:00:00] ",
        b"1772366400.25 ",
        b"Mar  1 12:00:00 agent-7 docker[812]: ",
        b"build\tRun tests\t2026-03-01T12:00:00.1Z ",
        b"#12 3.456 ",
        b"> ",
        b"    ",
        b"\t",
    ],
)
def test_what_stands_before_each_line_is_removed(prefix):
    assert canonical(each_line(prefix)) == TODAY


@pytest.mark.parametrize(
    "old",
    [
        each_line(b"Aug 16 09:12:00.360 ", b"INFO running `cargo`\nINFO blam! one\nINFO kablam!   two\nERRO three\n"),
        each_line(b"2018-11-20 10:00:00+00:00 ", b"INFO running `cargo`\nINFO [stdout] one\nINFO [stderr]   two\nERROR three\n"),
        each_line(b"[2026-01-18T15:05:30Z ", b"INFO  rustwide::cmd] running `cargo`\nINFO  rustwide::cmd] [stdout] one\nINFO  rustwide::cmd] [stderr]   two\nERROR crater::utils] three\n"),
        b"boom! running `cargo`\nblam! one\nkablam!   two\n[ERROR] three\n",
    ],
)  # fmt: skip
def test_older_framings_become_todays(old):
    assert canonical(old) == TODAY


def test_a_markdown_fence_leaves_empty_lines():
    assert canonical(b"# Log\n```text\n" + TODAY + b"```\n") == b"# Log\n\n" + TODAY + b"\n"


def test_a_few_stamped_lines_are_a_programs_own():
    plain = b"running 1 test\n12:00:00 ERROR it broke\ntest a ... ok\n"
    assert canonical(plain) == plain
