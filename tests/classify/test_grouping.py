import pytest

from tests.support.classify import classify, moon_error
from tests.support.logs import crater_log

CACHE = "/opt/rustwide/cargo-home/registry/src/registry.example-0123456789abcdef"


def error(crate, message, package=None, line=2):
    """The log of `crate`, in which it or one of its dependencies does not compile."""
    span = f"{CACHE}/{package}-1.0.4/src/lib.rs" if package else "src/lib.rs"
    return crater_log(
        crate,
        f"[INFO] [stdout] {message}\n[INFO] [stdout]  --> {span}:{line}:5\n"
        f"[INFO] [stderr] error: could not compile `{package or crate}` (lib)\n",
    )


def ice(crate, place, message, query="typeck"):
    return (
        f"thread 'rustc' panicked at compiler/rustc_middle/src/{place}:9:\n{message}\n"
        f"query stack during panic:\n#0 [{query}] checking `{crate}::a`\n"
        f"error: could not compile `{crate}`\n"
    )


def failed_test(name, message, place="src/lib.rs:9:5"):
    return f"---- {name} stdout ----\nthread '{name}' panicked at {place}:\n{message}\n"


def script(package, message):
    return f"error: failed to run custom build command for `{package} v1.0.0`\n  --- stderr\n  {message}\n"


def full(path):
    return (
        f"error: failed to create `{path}`\n\nCaused by:\n  No space left on device (os error 28)"
    )


MISMATCH = "error[E0308]: mismatched types"
CONFLICT = "error[E0119]: conflicting implementations of trait `{}` for type `{}`"
UNEQUAL = "assertion `left == right` failed\n  left: {}\n right: 8"
ORDER = "user-provided comparison function does not correctly implement a total order"
SORT = "/rustc/1f/library/core/src/slice/sort/shared/smallsort.rs:860:5"
REMOVED = "error[E0557]: feature has been removed\n --> src/lib.rs:1:12\n  |\n1 | #![feature({})]\n  |            ^^^^^^^^^^\n"
SPAN_BUG = "error: internal compiler error: {}compiler/rustc_middle/src/{}/mod.rs:10:9: no type\n"
COUNTED = "error: could not compile `{}` (lib) due to 2 previous errors\n"
CRASHED = "error: failed to run custom build command for `{} v1.0.0`\n  `build-script-build` (signal: 11, SIGSEGV: invalid memory reference)\n"
LINT = "error: {}\n --> src/lib.rs:1:1\n  = note: `#[deny({})]` on by default\n"

TOGETHER = {
    "one change, other identifiers": (error("ash", CONFLICT.format("A", "B")), error("elm", CONFLICT.format("C", "Vec<D>"))),
    "dependants of one package": (error("ash", MISMATCH, "kit"), error("elm", MISMATCH, "kit")),
    "under test and as a dependency": (error("kit", MISMATCH, line=7), error("elm", MISMATCH, "kit")),
    "one item gone from std": (error("ash", "error[E0432]: unresolved import `std::a`"), error("elm", "error[E0432]: unresolved import `std::a`")),
    "one lint, other messages": (LINT.format("unused import: `a`", "unused_imports"), LINT.format("unused imports: `b` and `c`", "unused_imports")),
    "one ICE, moved by some lines": (ice("ash", "ty/mod.rs:10", "no type for `ash::A` at 12"), ice("elm", "ty/mod.rs:14", "no type for `elm::B` at 3")),
    "one ICE, with each crate's items dumped": (ice("ash", "mir.rs:1", "broken MIR in DefId(0:4 ~ ash[7c1e]::A)"), ice("elm", "mir.rs:1", "broken MIR in DefId(0:9 ~ elm[11aa]::b::{closure#0})")),
    "one ICE, on Linux and on Windows": (ice("ash", "ty/mod.rs:10", "no type"), ice("elm", "ty/mod.rs:10", "no type").replace("/", "\\")),
    "one ICE, with and without the build's folder": (SPAN_BUG.format("", "ty"), SPAN_BUG.format("/rustc-dev/1f/", "ty")),
    "one library, in two wordings of pkg-config": (script("ash", "No package 'libudev' found"), script("elm", "could not find system library 'libudev'")),
    "one change in std, other tests": (failed_test("a", ORDER, SORT), failed_test("b", ORDER, SORT)),
    "one assertion, old and new wording": (
        failed_test("a", UNEQUAL.format(16)),
        "---- a stdout ----\nthread 'a' panicked at 'assertion failed: `(left == right)`\n  left: `16`,\n right: `8`', src/lib.rs:7:5\n",
    ),
    "one library, by pkg-config and by the linker": (script("ash", "No package 'libudev' found"), "error: linking with `cc` failed\n  = note: ld: cannot find -ludev\n"),
    "one full disk": (full("/workspace/builds/worker-1-tc1/a"), full("/opt/rustwide/target/debug/b")),
    "a new kind of failure": (crater_log("ash", moon_error("over `ash` for 3 days")), crater_log("elm", moon_error("over `elm` for 12 days"))),
}  # fmt: skip
APART = {
    "bare mismatches": (error("ash", MISMATCH), error("elm", MISMATCH)),
    "two broken dependencies": (error("ash", MISMATCH, "kit"), error("ash", MISMATCH, "rig")),
    "two errors in one package": (error("ash", MISMATCH), error("ash", CONFLICT.format("A", "B"))),
    "two items gone from std": (error("ash", "error[E0432]: unresolved import `std::a`"), error("ash", "error[E0432]: unresolved import `std::b`")),
    "two removed features": (REMOVED.format("box_syntax"), REMOVED.format("const_eval")),
    "two lints": (LINT.format("this is bad", "one"), LINT.format("this is bad", "other")),
    "ICEs in two files": (ice("ash", "ty/mod.rs:10", "no type"), ice("ash", "mir/mod.rs:10", "no type")),
    "ICEs in two queries": (ice("ash", "ty/mod.rs:10", "no type"), ice("ash", "ty/mod.rs:10", "no type", "layout_of")),
    "ICEs in two files of one name": (SPAN_BUG.format("/rustc-dev/1f/", "ty"), SPAN_BUG.format("/rustc-dev/1f/", "mir")),
    "errors that are only counted": (COUNTED.format("ash"), COUNTED.format("elm")),
    "two scripts that crash": (CRASHED.format("ash"), CRASHED.format("elm")),
    "two tests": (failed_test("a", UNEQUAL.format(16)), failed_test("b", UNEQUAL.format(16))),
    "tests of one name, other values": (failed_test("it_works", UNEQUAL.format(16)), failed_test("it_works", UNEQUAL.format(3))),
    "two libraries": (script("ash", "No package 'alsa' found"), script("ash", "No package 'udev' found")),
    "bare unwraps in two scripts": (script("ash", "called `Option::unwrap()` on a `None` value"), script("elm", "called `Option::unwrap()` on a `None` value")),
    "Docker's storage and the workspace": (full("/var/lib/docker/overlay2/a"), full("/workspace/a")),
    "two new kinds of failure": (crater_log(output=moon_error("waxing")), crater_log(output=moon_error("waning"))),
}  # fmt: skip


def fingerprints(logs):
    builds = [classify(log) for log in logs]
    assert [build.outcome for build in builds] == ["failed", "failed"]
    assert builds[0].cause == builds[1].cause
    return {build.fingerprint for build in builds}


@pytest.mark.parametrize("name", TOGETHER)
def test_what_one_fix_covers_is_one_group(name):
    assert len(fingerprints(TOGETHER[name])) == 1


@pytest.mark.parametrize("name", APART)
def test_what_one_fix_does_not_cover_stays_apart(name):
    assert len(fingerprints(APART[name])) == 2
