"""Whole runs, written down crate by crate."""

from tests.support.logs import make_classified

MISSING = object()
PASSED = {}
SKIPPED = {"outcome": "skipped"}
INCOMPLETE = {"outcome": "incomplete"}


def failed(cause="compiler-error", phase="build", **fields):
    return {"cause": cause, "phase": phase, **fields}


def put_run(store, crates, experiment="pr-1", **shared):
    """Stores {"NAME" or "NAME@VERSION": (start, end)}. A side is a build's fields, or MISSING."""
    builds = []
    for crate, sides in crates.items():
        name, _, version = crate.partition("@")
        common = shared | {"experiment": experiment} | ({"version": version} if version else {})
        builds += [
            make_classified(name, **({"side": side} | common | fields))
            for side, fields in zip(("start", "end"), sides, strict=True)
            if fields is not MISSING
        ]
    store.put(builds)
    store.refresh()


def outline(report):
    return [(g.verdict, g.cause, [name.crate for name in g.crates]) for g in report.groups]
