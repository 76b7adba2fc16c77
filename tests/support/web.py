"""The pages on a real socket, and a small run to show on them."""

import threading
from contextlib import contextmanager

import httpx

from craterlog_core.records import Evidence
from craterlog_web import server
from craterlog_web.access import Access
from craterlog_web.app import create_app
from craterlog_web.site import Site
from tests.support.logs import COMPILE_ERROR, DISK_FULL, FINISHED, crater_log, make_classified

MISMATCH = "1-compiler-error"
EVIDENCE = Evidence(11, "error[E0308]: mismatched types")
MARKUP = "\"'></span></pre></title><img src=x onerror=alert(1)><script>alert(2)</script>{{7*7}}"


@contextmanager
def serving(store, access=None, **options):
    """A client of the pages. They wait for every count, unless `patience_s` says otherwise."""
    site = Site(store, **{"patience_s": 120} | options)
    pages = server.make_server(create_app(site, access or Access()))
    with server.listen("127.0.0.1", 0) as listener:
        address = server.address_of(listener)
        thread = threading.Thread(target=pages.run, args=[[listener]])
        thread.start()
        try:
            with httpx.Client(base_url=address, timeout=120, trust_env=False) as client:
                client.get("/healthz")
                yield client
        finally:
            pages.should_exit = True
            thread.join()


def api(client, path, status=200, **parameters):
    """The JSON of a view, having checked that its page renders too."""
    page = client.get("/" if path == "/experiments" else path, params=parameters or None)
    answer = client.get(f"/api/v1{path}", params=parameters or None)
    assert (answer.status_code, page.status_code) == (status, status), answer.text
    assert page.headers["content-type"].startswith("text/html")
    return answer.json()


def pair(crate, start=None, end=None, **fields):
    """A crate's two builds, each passed or with a cause."""
    outputs = {None: FINISHED, "no-space": DISK_FULL}
    return [
        make_classified(
            crate,
            cause,
            side=side,
            log=crater_log(crate, outputs.get(cause, COMPILE_ERROR), side=side),
            **({"evidence": (EVIDENCE,)} if cause == "compiler-error" else {}) | fields,
        )
        for side, cause in (("start", start), ("end", end))
    ]


def small_run():
    """Three regressions with one fingerprint, and a crate under each of three other verdicts."""
    return [
        *pair("agate", end="compiler-error"),
        *pair("basalt", end="compiler-error"),
        *pair("chert", end="compiler-error"),
        *pair("dacite", "compiler-error", "compiler-error"),
        *pair("flint", end="no-space", host="agent-2"),
        *pair("gneiss"),
    ]


def id_of(builds, crate, side):
    return next(b.build.id for b in builds if (b.build.crate, b.build.side) == (crate, side))


def hostile_run():
    """Two crates with markup in the log and in every field that can come from outside."""
    fields = dict.fromkeys(("experiment", "host", "worker", "source", "mode", "version"), MARKUP)
    fields |= {"log_url": "javascript:alert(3)", "comparison": "regressed", "sha": MARKUP}
    failure = dict.fromkeys(("title", "advice", "culprit", "rule"), f"`{MARKUP}`")
    failure |= {"evidence": (Evidence(11, MARKUP),), "details": {"path": MARKUP}}
    failure |= {"blame": "dependency", "error_codes": (MARKUP,)}
    log = crater_log(output=f"[INFO] [stdout] {MARKUP}\n[INFO] [stdout] \x1b[2J\u202egnp.exe\n")
    builds = []
    for crate in ("<b>one", "<b>two"):
        start, end = {"toolchain": "<i>old", **fields}, {"toolchain": "<i>new", **fields, **failure}
        builds += [
            make_classified(crate, log=crater_log(), **start),
            make_classified(crate, "compiler-error", side="end", log=log, **end),
        ]
    return builds
