"""Puts the policy between the agent and the server. Whatever fails here, the call goes through."""

import hashlib
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
import structlog

from craterlog_agent.relay import metrics
from craterlog_agent.relay.calls import Call, Progress, success
from craterlog_agent.relay.guard.findings import Classify, examine
from craterlog_agent.relay.guard.policy import PROBE_EVERY_S, CrateKey, Finding, Policy, Trouble
from craterlog_agent.relay.guard.remedy import Remedy
from craterlog_agent.relay.messages import Reply, header
from craterlog_core.records import Origin
from craterlog_logtext.display import shorten
from craterlog_sources.crater_json import CrateJson

# An empty file, which most file systems can make even when they are full.
SHORT_HANDED_FILE = "short-handed.v1"
_MAX_NAMED = 32

log = structlog.get_logger()


class Guard:
    """With `dry_run` it only logs and counts what it would do."""

    def __init__(
        self,
        classify: Classify,
        folder: Path,
        *,
        dry_run: bool = False,
        probe_every_s: float = PROBE_EVERY_S,
        remedy: Remedy | None = None,
    ) -> None:
        self._classify = classify
        self._dry_run = dry_run
        self._probe_every_s = probe_every_s
        self._remedy = remedy
        self._marker = folder / SHORT_HANDED_FILE
        self._policy = Policy(probe_every_s)
        with suppress(OSError):
            self._policy = Policy(probe_every_s, short_handed=self._marker.exists())
        self._good_tokens: set[bytes] = set()
        self._remedied_s = 0.0
        self._lock = threading.Lock()
        self._disk = ThreadPoolExecutor(1, thread_name_prefix="guard")
        self._metrics = metrics.GuardMetrics("dry-run" if dry_run else "on")

    def intercept(self, call: Call) -> Reply | None:
        """The guard's own answer to a call that has none yet, or None to forward it."""
        if call.request.rest is None and _token(call) in self._good_tokens:
            with self._deciding(call):
                if call.name == "record-progress" and self._holds(call):
                    return None if self._dry_run else success(True)
                if call.name == "next-crate" and self._refuses_work(call):
                    return success(None)
        return None

    def observe(self, call: Call) -> None:
        """Learns from a call that was forwarded."""
        if call.request.rest is not None or not call.succeeded:
            return
        with self._deciding(call):
            if _token(call) not in self._good_tokens:
                # Only the server can tell a good token, and no other may take the machine out.
                self._good_tokens.add(_token(call))
                if call.name == "record-progress":
                    self._holds(call)
            if call.name == "next-experiment":
                self._policy.agent_started()
            elif call.name == "next-crate":
                crate = call.result(CrateJson)
                key = _key(call.body(str), crate) if crate else None
                self._policy.server_answered(key, call.answered.steady_s)
            elif call.name == "error":  # such an agent never gets as far as a probe
                self._still_sick(call.arrived.steady_s)

    def close(self) -> None:
        if self._remedy:
            self._remedy.close()
        self._disk.shutdown()

    def _refuses_work(self, call: Call) -> bool:
        if self._dry_run or self._policy.allows_work(call.arrived.steady_s):
            return False
        self._metrics.refused.inc()
        return True

    def _holds(self, call: Call) -> bool:
        try:
            progress = call.body(Progress[msgspec.Raw])
            [result] = progress.results
        except (ValueError, RecursionError):  # the recorder reports it
            return False
        crate, toolchain = _key(progress.experiment_name, result.crate), str(result.toolchain)
        origin = Origin(
            source="guard",
            experiment=crate.experiment,
            crate=crate.name,
            version=crate.version,
            toolchain=toolchain,
            crater_result=result.short_result,
        )
        finding = examine(result.log, origin, self._classify)
        now_s = call.arrived.steady_s
        was_sick = self._policy.sickness
        held = self._policy.holds(crate, toolchain, finding, now_s)
        if held:
            self._metrics.held[finding.fault].inc()
            event = "would hold a result back" if self._dry_run else "held a result back"
            log.info(event, crate=_named(crate), cause=finding.fault)
        self._announce(was_sick, finding, now_s)
        return held

    def _announce(self, was_sick: Trouble | None, finding: Finding, now_s: float) -> None:
        sickness = self._policy.sickness
        if sickness and not was_sick:
            suspects = [_named(crate) for crate in sickness.suspects[:_MAX_NAMED]]
            event = "would take the machine out" if self._dry_run else "took the machine out"
            log.warning(event, cause=sickness.cause, suspects=suspects)
            self._metrics.incidents[sickness.cause].inc()
            self._run_remedy("sick", sickness, now_s)
        elif was_sick and not sickness and finding.fault:
            log.warning("stopped waiting for the network, so that the experiment can end")
        elif was_sick and not sickness:
            seconds = round(now_s - was_sick.began_s)
            log.info("the machine is back", crates_saved=was_sick.saved, seconds=seconds)
        elif finding.fault:
            self._still_sick(now_s)

    def _still_sick(self, now_s: float) -> None:
        """Called for a new failure and never by a timer, so an idle machine is not retired."""
        sickness = self._policy.sickness
        if sickness and self._remedy and now_s - self._remedied_s >= self._remedy.every_s:
            self._run_remedy("still-sick", sickness, now_s)

    def _run_remedy(self, state: str, sickness: Trouble, now_s: float) -> None:
        self._remedied_s = now_s
        if self._remedy and self._dry_run:
            log.info("would run the --on-sick command", state=state)
        elif self._remedy:
            self._remedy.start(
                state=state, cause=sickness.cause, seconds=round(now_s - sickness.began_s)
            )

    @contextmanager
    def _deciding(self, call: Call) -> Iterator[None]:
        """Swallows a fault and starts afresh, since a state half changed could keep work away."""
        with self._lock:
            was_short_handed = self._policy.short_handed
            try:
                yield
            except Exception as error:
                self._policy = Policy(self._probe_every_s, self._policy.short_handed)
                self._metrics.faults.inc()
                log.error(
                    "the guard failed and starts afresh",
                    call=call.name,
                    error=shorten(repr(error), 200),
                )
            self._metrics.out.set(self._policy.sickness is not None)
            if self._policy.short_handed != was_short_handed:
                with suppress(RuntimeError):  # closed
                    self._disk.submit(self._mark, self._policy.short_handed)

    def _mark(self, short_handed: bool) -> None:
        """All that the next relay has to know: otherwise the agent would stay short of workers."""
        with suppress(OSError):
            if short_handed:
                self._marker.touch()
            else:
                self._marker.unlink()


def _token(call: Call) -> bytes:
    return hashlib.sha256(header(call.request.headers, b"authorization") or b"").digest()


def _key(experiment: str, crate_json: CrateJson) -> CrateKey:
    crate = crate_json.crate()
    return CrateKey(experiment, crate.name, crate.version)


def _named(crate: CrateKey) -> str:
    return shorten(f"{crate.name}-{crate.version}" if crate.version else crate.name, 200)
