"""What a build says of the machine that ran it. The guard, alerts and pages all go by this."""

from typing import Literal

from craterlog_core.vocabulary import Blame, Outcome, Phase

Part = Literal["machine", "network"]

# `oom` and `timeout` are left out, since they are usually the crate's doing.
FAILING_PART: dict[str | None, Part] = {
    "no-space": "machine",
    "docker": "machine",
    "agent-fault": "machine",
    "fetch-failed": "network",
}

# After a first failure, this many more crates take a machine out. A few in a row can fail alike
# for reasons of their own.
STRIKES = 4


def shows_health(outcome: Outcome, blame: Blame | None, phase: Phase | None) -> bool:
    """Whether the machine fetched, started a container and compiled.

    A crate that is skipped, or whose manifest is rejected, ends alike on a sick machine.
    """
    compiled = phase in ("build", "test") and blame not in ("infrastructure", "unknown")
    return outcome == "passed" or (outcome == "failed" and compiled)
