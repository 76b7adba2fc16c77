"""Builds that try a store's corners, and a short way to put them."""

from datetime import timedelta

from craterlog_core.records import Evidence
from tests.support.logs import NOON, crater_log, make_classified

HOUR = timedelta(hours=1)
AWKWARD_LOG = (
    b"\xff\xfe\x00caf\xc3\xa9 \x1b[31mred\x1b[0m\r\n\xf0\x9f\xa6\x80 no newline at the end"
)


def stored(store, builds):
    """Puts the builds, and returns them once queries see them."""
    assert store.put(builds) == []
    store.refresh()
    return builds


def crates_matching(store, query):
    return sorted(build.crate for build in store.search(query, 1000))


def full_build():
    """Every field has a value other than its default."""
    return make_classified(
        "mossy/cairn",
        "no-space",
        log=crater_log("cairn") + AWKWARD_LOG,
        source="run.tar.zst!error/gh/mossy/cairn/1.95.0.txt",
        version="2.0.0-rc.1+b7",
        sha="0123abc",
        side="end",
        host="agent-7",
        worker="worker-3",
        live=True,
        finished_at=NOON - HOUR + timedelta(milliseconds=7),
        duration_s=12.345,
        crater_result="build-fail:no-space",
        comparison="spurious-regressed",
        log_url="https://reports.example/pr-1/log.txt",
        complete=False,
        truncated=True,
        attempts=3,
        commands=("fetch", "check", "fetch"),
        sandbox_image="registry.example/build-env:1",
        memory_limit_bytes=2**40,
        downloaded=("zeta@1.0.0", "Alpha_sys@0.2.0"),
        compiled=("zeta@1.0.0", "grit-sys@1.0.4", "zeta@2.0.0"),
        culprit="grit-sys",
        culprit_version="1.0.4",
        error_codes=("E0277", "E0308"),
        title='No space left on "device" 🦀',
        evidence=(Evidence(11, "error: <b>failed</b>\tto write"), Evidence(2, "")),
        rule="no-space.write",
        details={
            "filesystem": "docker",
            "path": "/var/lib/a=b",
            "failed_tests": "a::b\nc",
            "x": "",
        },
        advice="Prune old images, then retry.",
        rules_version="r1",
    )


def bare_build():
    """Nothing is known but the source."""
    unknown = dict.fromkeys(("experiment", "side", "toolchain", "mode"))
    return make_classified(None, log=b"", source="-", **unknown)
