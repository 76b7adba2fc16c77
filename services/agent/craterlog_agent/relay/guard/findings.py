"""Reads a result for what it says of the machine, in bounded time and memory."""

import base64
import re
from collections.abc import Callable

import msgspec

from craterlog_agent.relay.guard.policy import Finding
from craterlog_core.machines import FAILING_PART, shows_health
from craterlog_core.records import Build, Origin, RawLog

Classify = Callable[[RawLog], Build]

# Of base64, so multiples of 4. The agent waits while a log is read.
_HEAD_CHARS = 32 * 1024
_TAIL_CHARS = 224 * 1024
_PASSES = ("test-pass", "test-skipped")
_MACHINES_RESULTS = ("error", "prepare-fail:", "build-fail:no-space", "build-fail:docker")
# The crate chose that host, and many such hosts are gone for good.
_GIT_DEPENDENCY = re.compile(rb"[Uu]nable to update [\w+]{1,20}://")


def examine(log_json: msgspec.Raw, origin: Origin, classify: Classify) -> Finding:
    result = origin.crater_result or ""
    if result in _PASSES:
        return Finding(healthy=True)
    whole = len(log_json) <= _HEAD_CHARS + _TAIL_CHARS + len('""')
    try:
        log = msgspec.json.decode(log_json, type=bytes) if whole else _head_and_tail(log_json)
    except ValueError:
        return Finding()
    build = classify(RawLog(log, origin))
    if build.cause == "fetch-failed" and _GIT_DEPENDENCY.search(log):
        return Finding()
    # The part that was left out may blame the crate, so crater has to agree.
    if build.cause in FAILING_PART and (whole or result.startswith(_MACHINES_RESULTS)):
        return Finding(fault=build.cause)
    return Finding(healthy=shows_health(build.outcome, build.blame, build.phase))


def _head_and_tail(log_json: msgspec.Raw) -> bytes:
    text = memoryview(log_json)[1:-1]
    head = base64.b64decode(text[:_HEAD_CHARS], validate=True)
    tail = base64.b64decode(text[-_TAIL_CHARS:], validate=True)
    # Half a line could pass for one of crater's own.
    return head.rpartition(b"\n")[0] + b"\n" + tail.partition(b"\n")[2]
