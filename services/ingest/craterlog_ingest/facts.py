"""A whole log and what came with it, as a build event."""

import re
from datetime import datetime

from craterlog_core.records import BuildEvent, BuildFacts, Origin
from craterlog_ingest.steps import read_steps
from craterlog_logtext.boundaries import stops_early
from craterlog_logtext.decode import readable
from craterlog_logtext.framing import canonical
from craterlog_logtext.identity import (
    Crate,
    build_id,
    crate_id,
    find_worker,
    headers,
    shows_plain_cargo,
)
from craterlog_logtext.limits import CUT_NOTICE, HEAD_BYTES, cut_to_limit

_PREAMBLE_BYTES = 16 * 1024
_FETCHED = re.compile(
    rb"^\[INFO\] (?:(?:fetching )?crate ([\w-]{1,200}) (\d[\w.+-]{0,200}?)(?:\.\.\.$| is already)"
    rb"|(?:cloning|updating cached) repository \w+://github\.com/([\w.-]{1,100}/[\w.-]{1,100})$)",
    re.MULTILINE,
)
_SHA = re.compile(rb'"rev-parse" "HEAD".{0,80}\n\[INFO\] \[stdout\] ([0-9a-f]{40,64})\n')
_RESULT = re.compile(
    rb"\n(?:\[ERROR\] (?:caused by: )?|this task or one of its parent failed: )?"
    rb"overridden task result to ([a-z-]{1,20}(?::[ -~]{1,2000})?)"
)
_CUTS = (b"[WARN] too many lines in the log", b"[WARN] too much data in the log", CUT_NOTICE)


def describe(
    log: bytes, origin: Origin, *, received_at: datetime, complete: bool = True
) -> BuildEvent:
    """Reads the facts that the log states. Where the origin states one too, the origin wins."""
    log = cut_to_limit(log)
    text = canonical(readable(log))
    found = list(headers(text))
    header = found[-1] if found else None
    attempt = text[header.start :] if header else text
    preamble = text[: found[0].start if found else _PREAMBLE_BYTES]

    stated = header.crate if header else _fetched_crate(preamble)
    crate = Crate(origin.crate, origin.version, origin.sha) if origin.crate else stated
    name, version, sha = crate or (None, None, None)
    if name and "/" in name and not sha:
        sha = (stated and stated.sha) or _first(_SHA, preamble)
    experiment = origin.experiment or (header and header.experiment)
    toolchain = origin.toolchain or (header and header.toolchain)
    key = crate_id(name, version)
    worker, side = find_worker(attempt)
    steps = read_steps(attempt)
    # What an earlier attempt downloaded is not downloaded again.
    all_steps = read_steps(text) if len(found) > 1 else steps
    # Crater's notice of a cut and its trailer come last, so most logs need no search for them.
    ends_plainly = text.startswith(b"[INFO] ", text.rfind(b"\n", 0, -1) + 1)
    # A copy that was cut short has the id of the whole log, and must not replace it.
    if toolchain and not origin.crater_result and stops_early(attempt):
        complete = False

    facts = BuildFacts(
        id=build_id(experiment, key, toolchain, source=origin.source, log=log),
        source=origin.source,
        experiment=experiment,
        crate_id=key,
        crate=name,
        version=version,
        sha=sha,
        toolchain=toolchain,
        side=origin.side or side,
        mode=origin.mode or (header and header.mode),
        host=origin.host,
        worker=worker,
        live=origin.live,
        finished_at=origin.finished_at,
        duration_s=origin.duration_s,
        received_at=received_at,
        crater_result=origin.crater_result or (None if ends_plainly else _trailer_result(attempt)),
        comparison=origin.comparison,
        log_url=origin.log_url,
        complete=complete,
        truncated=(not ends_plainly or len(log) > HEAD_BYTES) and _is_cut(text),
        attempts=sum(each.toolchain == found[-1].toolchain for each in found) or 1,
        log_bytes=len(log),
        commands=steps.commands,
        sandbox_image=steps.sandbox_image,
        memory_limit_bytes=steps.memory_limit_bytes,
        downloaded=all_steps.downloaded,
        compiled=all_steps.compiled,
    )
    return BuildEvent(facts, log)


def _fetched_crate(preamble: bytes) -> Crate | None:
    """All that names the crate in the log of a failed fetch, which has no header."""
    match = _FETCHED.search(preamble) if preamble.startswith(b"[INFO] ") else None
    if match is None:
        return None
    return Crate(match[3].decode()) if match[3] else Crate(match[1].decode(), match[2].decode())


def _trailer_result(attempt: bytes) -> str | None:
    # The phrase is looked for first: that is many times quicker than the pattern.
    found = attempt.find(b"overridden task result to ")
    if found < 0 or shows_plain_cargo(attempt[: attempt.find(b"\n\n\n")]):
        return None
    result = _first(_RESULT, attempt[attempt.rfind(b"\n", 0, found) :])
    return result and result.rstrip()


def _is_cut(text: bytes) -> bool:
    return any(b"\n" + cut in text for cut in _CUTS)


def _first(pattern: re.Pattern[bytes], text: bytes) -> str | None:
    match = pattern.search(text)
    return match[1].decode() if match else None
