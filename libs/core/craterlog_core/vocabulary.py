"""The words that the classifier, the stores and the reports share. Ids are never renamed."""

from typing import Literal, NamedTuple

Outcome = Literal["passed", "failed", "skipped", "incomplete"]
Blame = Literal["infrastructure", "sandbox", "crate", "dependency", "toolchain", "unknown"]
Phase = Literal["fetch", "prepare", "build", "test"]
Side = Literal["start", "end"]

PHASES: tuple[Phase, ...] = ("fetch", "prepare", "build", "test")


class Cause(NamedTuple):
    blame: Blame | None
    """None where the culprit decides between the crate and a dependency."""
    spurious: bool = False
    """Whether another try may well end differently."""


CAUSES: dict[str, Cause] = {
    "no-space": Cause("infrastructure", spurious=True),
    "oom": Cause("infrastructure", spurious=True),
    "timeout": Cause("infrastructure", spurious=True),
    "docker": Cause("infrastructure", spurious=True),
    "fetch-failed": Cause("infrastructure", spurious=True),
    "agent-fault": Cause("infrastructure", spurious=True),
    "network-access": Cause("sandbox", spurious=True),
    "read-only-fs": Cause("sandbox"),
    "missing-system-dependency": Cause("sandbox"),
    "cargo-toml": Cause("crate"),
    "broken-deps": Cause("dependency"),
    "yanked": Cause("dependency"),
    "missing-deps": Cause("dependency"),
    "invalid-cargo-lock": Cause("crate"),
    "missing-git-repository": Cause("crate"),
    "rust-version": Cause(None),
    "nightly-feature": Cause(None),
    "compiler-error": Cause(None),
    "lint-denied": Cause(None),
    "proc-macro-panic": Cause(None),
    "build-script": Cause(None),
    "linker-error": Cause(None),
    "ice": Cause("toolchain"),
    "compiler-crash": Cause("toolchain"),
    "test-failed": Cause("crate"),
    "doctest-failed": Cause("crate"),
    "test-crash": Cause("crate"),
    "compiler-diagnostic-change": Cause("crate", spurious=True),
    "unknown": Cause("unknown"),
}

COMPILER_CRASHES = ("ice", "compiler-crash")
