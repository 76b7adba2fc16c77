"""A stand-in for crater's server, and its agent's requests and retry rule, both on loopback."""

import base64
import gzip
import json
import ssl
import threading
import time
from collections import deque, namedtuple
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

from tests.support.logs import NOON, TOOLCHAINS, crater_log

TOKEN = "made-up-token-4471"
Seen = namedtuple("Seen", "method path headers body")
DROP_CONNECTION = object()


def toolchain_json(name, **fields):
    kind, _, sha = name.partition("#")
    source = {"type": "ci", "sha": sha, "alt": False} if sha else {"type": "dist", "name": name}
    flags = dict.fromkeys(["target", "rustflags", "rustdocflags", "cargoflags"])
    return {"source": source, **flags, "ci_try": kind == "try", "patches": []} | fields


def crate_json(name, version="0.3.1", sha=None):
    if "/" in name:
        org, repository = name.split("/")
        return {"GitHub": {"org": org, "name": repository, "sha": sha}}
    return {"Registry": {"name": name, "version": version}}


def experiment_json(name="pr-1", **fields):
    return {
        "name": name,
        "toolchains": [toolchain_json(toolchain) for toolchain in TOOLCHAINS.values()],
        "mode": "check-only",
        "cap_lints": "forbid",
        "priority": 0,
        "created_at": "2026-03-01T09:00:00Z",
        "started_at": "2026-03-01T10:00:00Z",
        "completed_at": None,
        "github_issue": None,
        "status": "running",
        "assigned_to": "Distributed",
        "report_url": None,
        "ignore_blacklist": False,
        "requirement": "linux",
    } | fields


def progress_json(crate, log, result="test-pass", side="start", sha=None):
    return {
        "experiment-name": "pr-1",
        "result": {
            "crate": crate_json(crate),
            "toolchain": toolchain_json(TOOLCHAINS[side]),
            "result": result,
            "log": base64.b64encode(log).decode(),
        },
        "version": [crate_json(crate), crate_json(crate, sha=sha)] if sha else None,
    }


def answer(code, **body):
    return code, {"Content-Type": "application/json"}, json.dumps(body).encode()


class LoopbackServer:
    """Calls `self.respond(handler)` for each request."""

    def __enter__(self):
        owner = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_GET(self):
                owner.respond(self)

            do_POST = do_HEAD = do_GET

            def log_message(self, *_):
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 128

        self._server = Server(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def use_tls(self, certificate, key):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate, key)
        self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        self.url = self.url.replace("http:", "https:")

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


class CraterServer(LoopbackServer):
    """Replies in `script` come first: (status, headers, body), DROP_CONNECTION, or a function."""

    def __init__(self, remembered=None):
        self.seen = deque(maxlen=remembered)
        self.script = deque()
        self.crates = deque()

    def respond(self, handler):
        request = Seen(handler.command, handler.path, handler.headers, _read_body(handler))
        self.seen.append(request)
        reply = self.script.popleft() if self.script else None
        if callable(reply):
            reply = reply()
        if reply is DROP_CONNECTION:
            handler.close_connection = True
            return
        status, headers, body = reply or self._usual_reply(request)
        handler.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            handler.send_header(name, value)
        handler.end_headers()
        if request.method != "HEAD":
            handler.wfile.write(body)

    def _usual_reply(self, request):
        call = request.path.rpartition("/agent-api/")[2]
        if request.headers["Authorization"] != f"CraterToken {TOKEN}":
            return answer(401, status="unauthorized")
        if call == "next-experiment":
            # The agent accepts gzip, and a front end may use it.
            status, headers, body = answer(200, status="success", result=experiment_json())
            return status, headers | {"Content-Encoding": "gzip"}, gzip.compress(body)
        if call == "next-crate":
            crate = crate_json(self.crates.popleft()) if self.crates else None
            return answer(200, status="success", result=crate)
        if call in ("record-progress", "heartbeat", "error"):
            return answer(200, status="success", result=True)
        return answer(404, status="not-found")


def _read_body(handler):
    if handler.headers["Transfer-Encoding"] != "chunked":
        return handler.rfile.read(int(handler.headers["Content-Length"] or 0))
    pieces = []
    while size := int(handler.rfile.readline(), 16):
        pieces.append(handler.rfile.read(size + 2)[:-2])
    handler.rfile.readline()
    return b"".join(pieces)


class WorkerEndedError(Exception):
    """Crater's worker thread would have ended here, for good."""


class Agent:
    """`AgentApi` of crater's src/agent/api.rs, with shorter waits between tries."""

    def __init__(self, url, token=TOKEN):
        self.retries = 0
        self.http = httpx.Client(
            base_url=url,
            headers={
                "Authorization": f"CraterToken {token}",
                "User-Agent": "crater/102a0c7 (a test)",
                "Accept-Encoding": "gzip",
            },
            timeout=30,
            trust_env=False,
            verify=False,
        )

    def call(self, name, body=None):
        deadline = time.monotonic() + 120
        while not (outcome := self._try(name, body)):
            assert time.monotonic() < deadline, f"{name} was never accepted"
            self.retries += 1
            time.sleep(0.02)
        return outcome["result"]

    def _try(self, name, body):
        try:
            response = self.http.post(f"/agent-api/{name}", json=body)
        except (httpx.ConnectError, httpx.TimeoutException):
            return None
        except httpx.HTTPError as error:
            raise WorkerEndedError(repr(error)) from error
        if response.status_code in (429, 502, 503, 504):
            return None
        if response.status_code in (404, 413):
            raise WorkerEndedError(response.status_code)
        outcome = response.json()
        if outcome["status"] == "slow-down" or "database is locked" in outcome.get("error", ""):
            return None
        if outcome["status"] != "success":
            raise WorkerEndedError(outcome["status"])
        return outcome

    def record(self, crate, log, result="test-pass", side="start", sha=None):
        assert self.call("record-progress", progress_json(crate, log, result, side, sha)) is True


def agent_line(message, target="rustwide::cmd", level="INFO", second=0):
    """A line of the agent's standard error, `second` seconds after NOON."""
    moment = NOON + timedelta(seconds=second)
    return f"[{moment:%Y-%m-%dT%H:%M:%SZ} {level:5} {target}] {message}\n".encode()


def agent_lines(log, second=0):
    """A stored log as the agent prints it, one line a second."""
    lines = []
    for number, line in enumerate(log.decode().splitlines()):
        message = line.removeprefix("[INFO] ")
        target = "crater::runner::test" if " against " in message else "rustwide::cmd"
        lines.append(agent_line(message, target, second=second + number))
    return lines


def agent_stderr(crates, worker="worker-0"):
    """What an agent prints for {crate: (start output, end output)}, and the lines of each build."""
    chatter = agent_line("disk usage at 41%", "crater::utils::disk_usage")
    lines, builds = [], []
    for crate, outputs in crates.items():
        lines.append(
            agent_line(f"{worker} processing crate {crate}-0.3.1", "crater::runner::worker")
        )
        for side, output in zip(TOOLCHAINS, outputs, strict=True):
            fetch, *rest = agent_lines(crater_log(crate, output, side=side), 100 * len(builds))
            fetch = [fetch] if side == "start" else []
            task = f"running task: check {TOOLCHAINS[side]} of crate {crate}-0.3.1"
            lines += [
                *fetch,
                agent_line(task, "crater::runner::worker"),
                *rest[:3],
                chatter,
                *rest[3:],
            ]
            builds.append(b"".join(fetch + rest))
    return b"".join([*lines, chatter]), builds
