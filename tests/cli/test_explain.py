import os
import pty
import subprocess

from tests.support.cli import COMMAND, craterlog, craterlog_json, environment
from tests.support.logs import COMPILE_ERROR, DISK_FULL, crater_log, write_archive

HOSTILE = COMPILE_ERROR.replace(
    "mismatched types", "\x1b]0;owned\x07\x1b[2J \x9b2J \u202e[bold]x\x08\x7f"
)


def on_a_terminal(*arguments):
    ours, theirs = pty.openpty()
    with subprocess.Popen(
        [*COMMAND, *map(str, arguments)], stdout=theirs, env=environment(NO_COLOR="")
    ):
        os.close(theirs)
        shown = b""
        try:
            while data := os.read(ours, 65536):
                shown += data
        except OSError:  # how Linux ends a terminal's output
            os.close(ours)
    return shown.decode()


def test_it_shows_the_cause_and_the_line_that_proves_it_and_stores_nothing(tmp_path):
    done = craterlog("explain", "-", stdin=crater_log(output=DISK_FULL), cwd=tmp_path)
    lines = done.out.splitlines()
    assert lines[0] == "no-space  pebble 0.3.1  1.94.0 (start), pr-1, check-only"
    assert lines[2].startswith(
        "  11 │ error: failed to write /opt/rustwide/target/debug/deps/libpebble.rmeta"
    )
    assert (done.err, list(tmp_path.iterdir())) == ("", [])


def test_logs_joined_in_a_pipe_are_explained_in_order_repeats_included():
    logs = [crater_log("a", COMPILE_ERROR), crater_log("b"), crater_log("b")]
    builds = craterlog_json("explain", "-", stdin=b"".join(logs))
    assert [(b["crate"], b["outcome"], b["cause"], b["error_codes"]) for b in builds] == [
        ("a", "failed", "compiler-error", ["E0308"]),
        ("b", "passed", None, []),
        ("b", "passed", None, []),
    ]


def test_many_logs_keep_their_order_across_the_workers(tmp_path):
    names = [f"c{n}" for n in range(1600)]
    archive = write_archive(
        tmp_path / "a.tar.zst", {f"{name}.txt": crater_log(name) for name in names}
    )
    assert [build["crate"] for build in craterlog_json("explain", archive)] == names


def test_why_names_the_rule_that_won():
    [build] = craterlog_json("explain", "-", "--why", stdin=crater_log(output=DISK_FULL))
    assert [match["rule"] for match in build["why"]["matches"] if match["won"]] == [build["rule"]]
    assert (
        f"won  {build['rule']}"
        in craterlog("explain", "-", "--why", stdin=crater_log(output=DISK_FULL)).out
    )


def test_no_control_character_from_a_log_or_its_name_reaches_the_terminal(tmp_path):
    log = tmp_path / "\x1b[2Jname.txt"
    log.write_bytes(crater_log(output=HOSTILE))
    store = ["--store", tmp_path / "a.db"]
    craterlog("triage", log, *store)
    [build] = craterlog_json("explain", log)

    for call in (
        ["explain", log, "--why"],
        ["explain", log, "--json"],
        ["show", build["id"], *store],
        ["show", build["id"], "--log", *store],
    ):
        shown = on_a_terminal(*call)
        assert "[bold]x" in shown
        assert [
            bad for bad in ("\x1b]", "\x1b[2J", "\x9b", "\u202e", "\x08", "\x7f") if bad in shown
        ] == []
    assert "\x1b[1;31mcompiler-error\x1b[0m" in on_a_terminal("explain", log)


def test_a_reader_that_stops_early_gets_no_traceback(tmp_path):
    archive = write_archive(tmp_path / "a.tar.zst", {f"{n}.txt": crater_log() for n in range(1200)})
    call = [*COMMAND, "explain", "--json", archive]
    with subprocess.Popen(call, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == b""


def test_a_wrong_call_exits_with_2():
    assert (
        "--only regresed: try one of regressed"
        in craterlog("explain", "-", "--only", "regresed", code=2).err
    )
    assert "No such command" in craterlog("explian", code=2).err
