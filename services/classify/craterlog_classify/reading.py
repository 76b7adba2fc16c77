"""Reads what a log shows without any rule: how it ended, and the passages that say why."""

import re

from msgspec import Struct
from msgspec.structs import replace

from craterlog_classify.cargo_output import read_cargo_output
from craterlog_classify.libtest import LibtestRun, read_run, read_test_passages
from craterlog_classify.passages import CHAIN_INDENT, Passage, blank
from craterlog_classify.steps import Step, last_step
from craterlog_classify.streams import Output, Stream, split_streams
from craterlog_core.vocabulary import Outcome
from craterlog_logtext.decode import readable
from craterlog_logtext.framing import canonical

_TASK_FAILED = re.compile(
    rb"\n(?:error running command|this task or one of|overridden task result|sandbox (?:cont|image)"
    rb"|container ran out|failed to pull the|command (?:failed|timed out)|no output for \d"
    rb"|Caused by:\n|invalid output of|the workspace is not mounted"
    rb"|[^\n(]{1,200}\(os error \d+\)\s*\Z)"
)
_TRAILER_WARNING = re.compile(rb"(?<=\n)warning: .*(?:\nbody:\n.*)?")
_AGENT_BACKTRACE = re.compile(rb"(?<=\n)[Ss]tack backtrace:(?:\n +(?:\d+: |at |- ).*)*+")
_TRUNCATED = re.compile(rb"\n\[WARN\] too (?:many lines|much data) in the log")
_FINISHED = re.compile(rb"\n(?: {4}Finished |(?<=^\n)Finished )")
_SKIPPED = re.compile(rb"\s*(?:\[INFO\] )?crate skipped\s*")
# Docker's client then exits with an error, whatever cargo had achieved.
_CONTAINER_LOST = re.compile(rb'level=error msg="[Ee]rror waiting for container.*\s*\Z')
_LAST_LINE_BYTES = 300
_ERROR_LINE = re.compile(rb"\n(?:error(?:\[E\d+\])?:|thread '.{1,200}panicked at)")


class Reading(Struct, frozen=True):
    outcome: Outcome
    """An incomplete build has failed after all if a rule matches one of its passages."""
    reason: str
    text: bytes
    step: Step
    output: Output
    passages: list[Passage]
    ran_tests: bool = False


def read_log(log: bytes) -> Reading:
    text = b"\n" + canonical(readable(log))
    step = last_step(text)
    output = split_streams(text, step)
    if _SKIPPED.fullmatch(text):
        return Reading("skipped", "crater skipped the crate", text, step, output, [])
    run = read_run(output, ended=step.cleaned_up) if step.kind in ("test", None) else None
    if step.kind is None and run and not run.failed and _fails_after_tests(output):
        run = None
    agent = _agent_passages(output.agent)
    task_failed = any(passage.decisive for passage in agent)
    truncated = _TRUNCATED.search(text, step.start) is not None
    if not task_failed and (success := _success(output, step, run, truncated)):
        return Reading("passed", success, text, step, output, [], ran_tests=run is not None)

    if run:
        is_fragment = step.kind is None and not truncated
        passages = read_test_passages(output, failed=run.failed or is_fragment)
        if not run.failed:
            passages = [replace(passage, decisive=False) for passage in passages]
    else:
        passages = read_cargo_output(output, step, _last_finished(output.stderr) or 0)
    outcome: Outcome = "incomplete"
    if task_failed:
        outcome, reason = "failed", "crater reports that the task failed"
    elif any(passage.decisive for passage in passages):
        outcome, reason, agent = "failed", "the last step printed an error", []
    elif truncated:
        reason = "the log is truncated and shows no failure"
    elif step.kind == "compile" and step.cleaned_up and _last_finished(output.stderr) is None:
        outcome, reason = "failed", "cargo ended without finishing and without an error"
    else:
        reason = "the log stops before the build does and shows no failure"
    return Reading(outcome, reason, text, step, output, passages + agent, run is not None)


def _success(output: Output, step: Step, run: LibtestRun | None, truncated: bool) -> str | None:
    """Why the build has passed, if the log shows that it has."""
    if step.verb == b"checking unstable" and not _ERROR_LINE.search(output.stderr.text):
        return "the search for unstable features ran without an error"
    if not step.is_final or _CONTAINER_LOST.search(output.stderr.text[-_LAST_LINE_BYTES:]):
        return None
    if run is not None:
        ended = step.cleaned_up or not (truncated or step.verb)
        passed = ended and not run.failed and run.finished
        return "every test binary ended well" if passed else None
    finished = _last_finished(output.stderr)
    if finished is None or _ERROR_LINE.search(output.stderr.text, finished):
        return None
    if (
        step.kind is None
        and _ERROR_LINE.search(output.stdout.text)
        and _later_stdout(output, finished)
    ):
        return None
    if step.kind == "test" and not step.cleaned_up:
        return None
    return "cargo finished the last step without an error"


def _later_stdout(output: Output, finished: int) -> bool:
    """Whether rustc reported an error after cargo finished, in a paste of several steps."""
    errors = [error.start() for error in _ERROR_LINE.finditer(output.stdout.text)]
    return output.stdout.line_number(errors[-1] + 1) > output.stderr.line_number(finished + 1)


def _last_finished(stream: Stream) -> int | None:
    """Where cargo last finished, unless that was a cargo run by a failing build script."""
    script = stream.text.find(b"\n--- std")
    ends = _FINISHED.finditer(stream.text, 0, script if script >= 0 else len(stream.text))
    return max((end.start() for end in ends), default=None)


def _fails_after_tests(output: Output) -> bool:
    """Whether a later command of a CI job failed after its tests had passed."""
    text = output.stderr.text
    after = text.rfind(b"\ntest result: ok")
    return after >= 0 and text.find(b"\nerror: could not ", after) >= 0


def _agent_passages(stream: Stream) -> list[Passage]:
    if not stream.text.strip():
        return []
    said = blank(_AGENT_BACKTRACE, stream.text)
    text = blank(_TRAILER_WARNING, CHAIN_INDENT.sub(b"", said))
    decisive = _TASK_FAILED.search(said) is not None
    return [Passage("agent", text[1:], stream, 1, decisive)]
