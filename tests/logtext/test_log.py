import pickle
import re
from pathlib import Path

from craterlog_logtext.cargo import Package
from craterlog_logtext.diagnostics import Span
from craterlog_logtext.log import Log
from tests.support.crater import agent_line, agent_lines
from tests.support.logs import COMPILE_ERROR, FINISHED, crater_log

ROOT = Path(__file__).parents[2]

WARNINGS_AND_AN_ERROR = """\
warning: unused variable: `mast`
 --> src/lib.rs:2:9
  |
2 |     let mast = 1;
  |         ^^^^ help: prefix it with an underscore: `_mast`
  |
  = note: `#[warn(unused_variables)]` on by default

warning: unused variable: `boom`
 --> src/lib.rs:3:9

error[E0308]: mismatched types
  --> /c/registry/src/index-1f/grit-1.0.4/src/lib.rs:14:19
   |
14 |     rows.div_ceil(&step)
   |          -------- ^^^^^ expected `u8`, found `&u8`
   |          |
   |          arguments to this method are incorrect
   |
note: method defined here
  --> /rustc/1f2e/library/core/src/num/mod.rs:90:5
   = note: expected type `u8`
              found reference `&u8`
help: consider removing the borrow
   |
14 -     rows.div_ceil(&step)
14 +     rows.div_ceil(step)
   |

error: could not compile `grit` (lib) due to 1 previous error
"""


def test_a_log_has_attempts_and_each_has_its_steps():
    retry = b"".join(crater_log(output=COMPILE_ERROR).splitlines(keepends=True)[1:])
    log = Log(crater_log() + retry)
    assert [[step.kind for step in attempt.steps] for attempt in log.attempts] == [
        ["prepare", "compile"]
    ] * 2
    assert log.last_step.cargo_arguments == ("check", "--frozen", "--all", "--all-targets")
    assert [diagnostic.line for diagnostic in log.last_step.diagnostics] == [24]
    assert log.attempts[0].steps[-1].diagnostics == []


def test_each_line_has_its_number_and_its_speaker():
    log = b"[INFO] fetching crate a 1.0.0...\n[INFO] [stdout] [INFO] a\n[INFO] [stderr] b\n[WARN] c\n\nd"
    assert [(line.number, line.speaker, line.text) for line in Log(log).lines()] == [
        (1, "crater", "fetching crate a 1.0.0..."),
        (2, "stdout", "[INFO] a"),
        (3, "stderr", "b"),
        (4, "crater", "[WARN] c"),
        (5, "unframed", ""),
        (6, "unframed", "d"),
    ]


def test_in_plain_output_no_line_is_craters():
    log = Log(b"running 1 test\n[INFO] checking a-1.0.0 against beta for pr-1\n")
    assert (log.frame, log.header) == ("plain", None)
    assert {line.speaker for line in log.lines()} == {"unframed"}


def test_a_diagnostic_is_read_in_full():
    named, repeated, error = Log(WARNINGS_AND_AN_ERROR.encode()).last_step.diagnostics
    assert [(one.level, one.lint) for one in (named, repeated)] == [
        ("warning", "unused_variables")
    ] * 2
    assert (error.level, error.code, error.lint, error.message, error.line, error.package) == (
        "error", "E0308", None, "mismatched types", 12, Package("grit", "1.0.4"),
    )  # fmt: skip
    assert error.spans == [Span("/c/registry/src/index-1f/grit-1.0.4/src/lib.rs", 14, 19)]
    assert [(mark.text, mark.primary) for mark in error.underlines] == [
        ("div_ceil", False), ("&step", True),
    ]  # fmt: skip
    assert error.labels == ["expected `u8`, found `&u8`", "arguments to this method are incorrect"]
    assert [(note.level, note.text, note.spans) for note in error.notes] == [
        ("note", "method defined here", [Span("/rustc/1f2e/library/core/src/num/mod.rs", 90, 5)]),
        ("note", "expected type `u8`\nfound reference `&u8`", []),
        ("help", "consider removing the borrow", []),
    ]


def test_an_agents_next_set_up_is_no_part_of_the_build():
    set_up = agent_line("asking the server for a new experiment...", "crater::agent")
    set_up += agent_line('running `"rustup" "toolchain" "uninstall" "beta"`')
    log = Log(b"".join(agent_lines(crater_log(output=FINISHED))) + set_up)
    assert (log.last_step.kind, log.last_attempt.stops_early) == ("compile", False)


def test_a_log_is_read_once_and_travels_as_its_bytes():
    log = Log(crater_log())
    assert Log.of(log).last_step is log.last_step
    sent = pickle.loads(pickle.dumps(log))
    assert (type(sent), sent) == (bytes, crater_log())


def test_only_logtext_spells_craters_frame_or_cargos_progress():
    spelled = re.compile(
        r"\[(?:INFO|WARN)|\[std(?:out|err|\(.*\))\\?\]|blam!|Compiling|Downloaded\W(?!newer)"
    )
    sources = [
        path
        for folder in ("craterlog", "libs", "services")
        for path in (ROOT / folder).rglob("*.py")
        if "craterlog_logtext" not in path.parts
    ]
    assert len(sources) > 100
    assert [
        str(path.relative_to(ROOT)) for path in sources if spelled.search(path.read_text())
    ] == []
