"""A small crater report, and a web server that holds files as S3 does."""

import json
import re
import zlib
from collections import deque
from contextlib import suppress
from urllib.parse import unquote

import zstandard

from tests.support.crater import LoopbackServer, crate_json, experiment_json, toolchain_json
from tests.support.logs import COMPILE_ERROR, crater_log, tar_of

SHA = "9d" * 20
START, END = "1.94.0", f"try#{SHA}+rustflags=-Cpath=/a b"
END_FOLDER = f"try#{SHA}+rustflags=-Cpath=%2Fa b"
FETCH_FAILED = b"[INFO] cloning repository x\n\n\nthis task or one of its parent failed: gone"
# The crate, its id, its folder, the comparison, and the result and log of each side.
CRATES = [
    (crate_json("pebble", "0.3.1+b"), "reg/pebble/0.3.1+b", "reg/pebble-0.3.1+b", "regressed",
        [("test-pass", crater_log()), ("build-fail:compiler-error(E0308)", crater_log(output=COMPILE_ERROR, side="end"))]),
    (crate_json("rocks/flint.rs", sha=SHA), f"gh/rocks/flint.rs/{SHA}", "gh/rocks.flint.rs", "prepare-fail",
        [("prepare-fail:unknown", FETCH_FAILED)] * 2),
    (crate_json("slate"), "reg/slate/0.3.1", "reg/slate-0.3.1", "unknown", [("test-pass", crater_log("slate")), None]),
    (crate_json("shale"), "reg/shale/0.3.1", "reg/shale-0.3.1", "skipped", [None, None]),
]  # fmt: skip


def report_files(**config):
    """{key: bytes} for the whole report."""
    toolchains = [toolchain_json(START), toolchain_json(f"try#{SHA}", rustflags="-Cpath=/a b")]
    files, archives, entries = {"index.html": b"<html>"}, {}, []
    for crate, crate_id, folder, comparison, runs in CRATES:
        results = [run and {"res": run[0], "log": "not used"} for run in runs]
        entries.append(
            {"name": folder, "url": "", "krate": crate, "res": comparison, "runs": results}
        )
        for toolchain, run in zip([START, END_FOLDER], runs, strict=True):
            if run:
                files[f"{toolchain}/{folder}/log.txt"] = run[1]
                for name in ("all", comparison):
                    archives.setdefault(name, {})[f"{comparison}/{crate_id}/{toolchain}.txt"] = run[
                        1
                    ]
    for name, members in archives.items():
        files[f"logs-archives/{name}.tar.zst"] = zstandard.compress(tar_of(members))
    files["results.json"] = json.dumps({"crates": entries}).encode()
    files["config.json"] = json.dumps(
        experiment_json("beta-1.95", toolchains=toolchains, **config)
    ).encode()
    return files


def write_files(folder, files):
    for key, data in files.items():
        (folder / key).parent.mkdir(parents=True, exist_ok=True)
        (folder / key).write_bytes(data)
    return folder


class FileServer(LoopbackServer):
    """Each entry of `faults` spoils one reply: a status, or a function that cuts the body."""

    def __init__(self, files, prefix="/"):
        self.files, self._prefix = files, prefix
        self.requests, self.faults = [], deque()
        self.ranges = True

    def respond(self, handler):
        key = unquote(handler.path.partition("?")[0]).removeprefix(self._prefix)
        self.requests.append((key, handler.headers["Range"]))
        fault = self.faults.popleft() if self.faults else None
        whole = body = self.files.get(key, b"")
        status, headers = 200, {"ETag": f'"{zlib.crc32(whole):x}"'}
        if key not in self.files or isinstance(fault, int):
            status, body = fault or 403, b""
        elif self.ranges and (
            asked := re.fullmatch(r"bytes=(\d+)-", handler.headers["Range"] or "")
        ):
            body = whole[int(asked[1]) :]
            status = 206 if body else 416
            headers["Content-Range"] = f"bytes {asked[1]}-{len(whole) - 1}/{len(whole)}"
        if key.endswith(".html"):
            headers["Content-Type"] = "text/html"
        if key.endswith("log.txt") and whole.startswith(b"\x1f\x8b"):
            headers["Content-Encoding"] = "gzip"
        handler.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            handler.send_header(name, value)
        handler.end_headers()
        handler.close_connection = callable(fault)
        with suppress(ConnectionError):
            handler.wfile.write(fault(body) if callable(fault) else body)
