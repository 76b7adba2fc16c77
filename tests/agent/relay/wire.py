"""Calls laid out byte for byte as crater's agent sends them, and logs of our own to put in them."""

import json
import socket
from urllib.parse import urlsplit

from tests.support.crater import TOKEN, progress_json
from tests.support.logs import FINISHED, crater_log

_STORAGE_FULL = """\
[INFO] [stderr] Error response from daemon: mkdir /var/lib/docker/overlay2/5e1f-init: no space left on device


sandbox container could not be created: command failed: exit status: 1"""
_REGISTRY_DOWN = """\
[INFO] fetching crate {crate} 0.3.1...


this task or one of its parent failed: HTTP status server error (503 Service Unavailable) for url (https://registry.example/{crate})"""
_GIT_HOST_GONE = """\
[INFO] running `Command { std: "/workspace/cargo-home/bin/cargo" "+1.94.0" "fetch" "--manifest-path" "Cargo.toml", kill_on_drop: false }`
[INFO] [stderr] error: failed to get `grit` as a dependency of package `{crate} v0.3.1`
[INFO] [stderr] Caused by:
[INFO] [stderr]   Unable to update https://git.example/ana/grit
[INFO] [stderr] Caused by:
[INFO] [stderr]   failed to resolve address for git.example: Name or service not known; class=Net (12)


overridden task result to prepare-fail:unknown"""
_BAD_MANIFEST = """\


overridden task result to broken:cargo-toml

Caused by:
    invalid Cargo.toml syntax"""
TYPE_ERROR = """\
[INFO] [stdout] error[E0308]: mismatched types
[INFO] [stdout]  --> src/lib.rs:2:5
[INFO] [stderr] error: could not compile `{crate}` (lib) due to 1 previous error
"""


def result_of(crate, side, kind):
    """Crater's result, and the log."""
    header = f"[INFO] checking {crate}-0.3.1 against 1.94.0 for pr-1\n"
    result, log = {
        "passed": ("test-pass", crater_log(crate, FINISHED, side=side).decode()),
        "compiler-error": ("build-fail:compiler-error(E0308)", crater_log(crate, TYPE_ERROR, side=side).decode()),
        "oom": ("build-fail:oom", crater_log(crate, "", side=side).decode()),
        "no-space": ("error", header + _STORAGE_FULL),
        "fetch-failed": ("prepare-fail:unknown", _REGISTRY_DOWN),
        "git-host-gone": ("prepare-fail:unknown", header + _GIT_HOST_GONE),
        "cargo-toml": ("broken:cargo-toml", header + _BAD_MANIFEST),
    }[kind]  # fmt: skip
    return result, log.replace("{crate}", crate).encode()


def request_bytes(call, body, host, token=TOKEN):
    text = "" if body is None else json.dumps(body, sort_keys=True, separators=(",", ":"))
    about_body = ["content-type: application/json", f"content-length: {len(text)}"] if text else []
    head = [
        f"POST /agent-api/{call} HTTP/1.1",
        "user-agent: crater/102a0c7 (https://github.com/rust-lang/crater)",
        f"authorization: CraterToken {token}",
        *about_body,
        "accept: */*",
        "accept-encoding: gzip",
        f"host: {host}",
    ]
    return "\r\n".join([*head, "", text]).encode()


class WireAgent:
    def __init__(self, url, token=TOKEN):
        self._address, self._token = urlsplit(url), token

    def send(self, request):
        """The reply's status and body."""
        address = self._address.hostname, self._address.port
        with socket.create_connection(address, timeout=120) as connection:
            connection.sendall(request)
            with connection.makefile("rb") as stream:
                head, _, body = stream.read().partition(b"\r\n\r\n")
        return int(head.split()[1]), body

    def call(self, name, body=None):
        status, reply = self.send(request_bytes(name, body, self._address.netloc, self._token))
        assert status == 200
        return reply

    def next_crate(self):
        crate = json.loads(self.call("next-crate", "pr-1"))["result"]
        return crate and crate["Registry"]["name"]

    def report(self, crate, side, kind):
        result, log = result_of(crate, side, kind)
        reply = self.call("record-progress", progress_json(crate, log, result, side))
        assert json.loads(reply) == {"status": "success", "result": True}

    def build(self, kind):
        """Takes a crate and reports both of its sides. Gives its name, or None if there was none."""
        if crate := self.next_crate():
            for side in ("start", "end"):
                self.report(crate, side, kind)
        return crate
