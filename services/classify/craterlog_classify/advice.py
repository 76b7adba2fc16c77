"""For each cause: a name for people, and what to do next where its rule has nothing better."""

_CAUSES = {
    "no-space": ("The disk is full", "Free space on the agent, then run the crate again."),
    "oom": (
        "Killed for lack of memory",
        "Run the crate again. If only one toolchain runs out each time, compare their memory use.",
    ),
    "timeout": (
        "Timed out",
        "Run the crate again. If only one toolchain hangs each time, treat it as a regression.",
    ),
    "docker": ("Docker failed", "Check the Docker daemon on the agent, then run the crate again."),
    "fetch-failed": (
        "A download failed",
        "Check the agent's network and the host's status, then run the crate again.",
    ),
    "agent-fault": (
        "The agent is in a bad state",
        "Repair or replace the agent, then run the crate again.",
    ),
    "network-access": (
        "The crate wanted the network",
        "The sandbox has no network. If only tests need it, mark the crate `skip-tests`.",
    ),
    "read-only-fs": (
        "The crate wrote to a read-only folder",
        "The crate should write to OUT_DIR or a temporary folder. No toolchain is at fault.",
    ),
    "missing-system-dependency": (
        "The image lacks a library or program",
        "Add the package that provides it to the sandbox image.",
    ),
    "cargo-toml": (
        "The crate's manifest is missing or rejected",
        "If only one toolchain rejects it, report it to cargo. Otherwise the crate is broken.",
    ),
    "broken-deps": (
        "The dependencies cannot be resolved",
        "If only one toolchain fails, report it to cargo. Otherwise the crate is broken.",
    ),
    "yanked": (
        "No version fits a requirement",
        "The crate needs a newer requirement or a lock file. No toolchain is at fault.",
    ),
    "missing-deps": (
        "A dependency does not exist",
        "The crate cannot be built from public sources. No toolchain is at fault.",
    ),
    "invalid-cargo-lock": (
        "The lock file is rejected",
        "If only one toolchain rejects it, report it to cargo. Otherwise it needs regenerating.",
    ),
    "missing-git-repository": (
        "The repository is gone or private",
        "Remove the repository from crater's list.",
    ),
    "rust-version": (
        "A newer Rust is needed",
        "Expected on an older toolchain. Use a newer one, or an older release of the package.",
    ),
    "nightly-feature": (
        "An unstable feature is unavailable",
        "Unstable features carry no promise: the package has to follow the compiler.",
    ),
    "compiler-error": (
        "The compiler rejected the code",
        "If the other toolchain accepts the code, reduce it and look for the change behind it.",
    ),
    "lint-denied": (
        "A denied lint fired",
        "New lints are allowed to fire. Check that the lint is right, or run with cap-lints=warn.",
    ),
    "proc-macro-panic": (
        "A procedural macro panicked",
        "If the other toolchain passes, look for a change in the tokens that the macro is given.",
    ),
    "build-script": (
        "A build script failed",
        "Read the script's output. Scripts often depend on rustc's version or cargo's folders.",
    ),
    "linker-error": (
        "Linking failed",
        "If the other toolchain links it, compare the two linker command lines.",
    ),
    "ice": (
        "Internal compiler error",
        "This is a bug in the toolchain. Search its issues for the location, or report it.",
    ),
    "compiler-crash": (
        "The compiler crashed",
        "Run the crate again to rule out the machine, then report it with the backtrace.",
    ),
    "test-failed": (
        "A test failed",
        "Run the crate again to rule out a flaky test, then see what the test assumes.",
    ),
    "doctest-failed": (
        "A documentation test failed",
        "If the other toolchain passes, look for a change in rustdoc or in a lint.",
    ),
    "test-crash": (
        "A test binary crashed",
        "Look for undefined behaviour in the crate, with Miri, before suspecting the compiler.",
    ),
    "compiler-diagnostic-change": (
        "A test expects other wording from the compiler",
        "Expected whenever diagnostics change. The crate has to renew its snapshots.",
    ),
    "unknown": (
        "Failed without a message",
        "Read the log. If the failure recurs, write a rule for it and try it with `rules test`.",
    ),
}

TITLES = {cause: title for cause, (title, _) in _CAUSES.items()}
ADVICE = {cause: advice for cause, (_, advice) in _CAUSES.items()}
