"""`craterlog dashboards`. Dashboards cannot be had here, so a small server takes the import."""

import json
from base64 import b64encode
from email import message_from_bytes
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest

from craterlog_core.errors import CraterlogError, UsageError
from craterlog_dashboards.install import install
from craterlog_dashboards.objects import saved_objects
from scripts.servers.process import HOST, free_port
from tests.support.cli import craterlog
from tests.support.nginx import PASSWORD, USERNAME, Nginx
from tests.support.servers import skip_if_unavailable

OBJECTS = saved_objects("craterlog")


class Importer(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        head = f"Content-Type: {self.headers['content-type']}\r\n\r\n".encode()
        (upload,) = message_from_bytes(head + body).get_payload()
        lines = upload.get_payload(decode=True).splitlines()
        self.server.requests.append((self.path, self.headers, upload, [*map(json.loads, lines)]))
        status, reply = self.server.reply or (200, {"success": True, "successCount": len(lines)})
        self.send_response(status)
        self.send_header("location", "/login")
        self.end_headers()
        self.wfile.write(reply if isinstance(reply, bytes) else json.dumps(reply).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with HTTPServer((HOST, 0), Importer) as running:
        running.requests, running.reply = [], None
        running.url = f"http://{HOST}:{running.server_port}"
        Thread(target=running.serve_forever, args=[0.01]).start()
        yield running
        running.shutdown()


def test_export_prints_an_object_a_line():
    done = craterlog("dashboards", "export", "--prefix", "p", "--web-url", "https://web.example")
    assert [*map(json.loads, done.out.splitlines())] == saved_objects("p", "https://web.example")


def test_install_signs_in_over_tls_and_overwrites_in_the_tenant(server):
    with skip_if_unavailable(), Nginx(server.url) as nginx:
        with pytest.raises(CraterlogError, match=r"cannot be verified.*DASHBOARDS_CA_FILE"):
            install(nginx.password_url, OBJECTS, "global")
        variables = {
            "USERNAME": USERNAME,
            "PASSWORD": PASSWORD,
            "CA_FILE": str(nginx.folder / "ca.pem"),
        }
        env = {f"CRATERLOG_DASHBOARDS_{name}": value for name, value in variables.items()}
        done = craterlog(
            "dashboards", "install", nginx.password_url + "/", "--tenant", "infra", env=env
        )

    ((path, headers, upload, objects),) = server.requests
    assert (path, objects) == ("/api/saved_objects/_import?overwrite=true", OBJECTS)
    assert (headers["osd-xsrf"], headers["securitytenant"]) == ("true", "infra")
    assert (
        headers["authorization"] == "Basic " + b64encode(f"{USERNAME}:{PASSWORD}".encode()).decode()
    )
    assert upload["content-disposition"] == 'form-data; name="file"; filename="craterlog.ndjson"'
    assert done.err.splitlines() == [
        f"Imported {len(OBJECTS)} objects.",
        "For links in alerts, give `run alert` CRATERLOG_DASHBOARDS_TENANT=infra too.",
    ]
    assert done.out.split() == [
        f"{nginx.password_url}/app/dashboards?security_tenant=infra#/view/craterlog-{name}"
        for name in ("verdicts", "experiment", "fleet")
    ]


def test_a_200_that_lists_errors_is_a_failure(server):
    failure = {"id": "craterlog-causes", "type": "visualization", "error": {"type": "conflict\x1b"}}
    server.reply = 200, {"success": False, "successCount": 3, "errors": [failure]}
    done = craterlog("dashboards", "install", server.url.replace("//", "//me:secret@"), code=1)
    assert (done.out, done.err) == (
        "",
        f"craterlog: Dashboards at {server.url} imported 3 of {len(OBJECTS)} objects;"
        " visualization craterlog-causes: conflict\\x1b\n",
    )


@pytest.mark.parametrize(
    ("status", "reply", "message"),
    [
        (200, {"success": True, "successCount": 1}, "imported 1 of"),
        (200, b"<html>Sign in</html>", "did not answer as Dashboards does"),
        (302, b"", "redirects the request"),
        (401, {}, "check CRATERLOG_DASHBOARDS_USERNAME"),
        (403, {}, "may not write to the tenant"),
        (404, {}, "base path"),
        (422, {"message": "a more recent version"}, "answered 422: a more recent version"),
        (503, b"not ready", "answered 503: Service Unavailable"),
    ],
)
def test_any_other_reply_is_explained(server, status, reply, message):
    server.reply = status, reply
    with pytest.raises(CraterlogError, match=message):
        install(server.url, OBJECTS, "global")


def test_a_bad_tenant_or_a_dead_server_is_named(server):
    with pytest.raises(UsageError, match="the tenant"):
        install(server.url, OBJECTS, "a\r\nx: y")
    assert server.requests == []
    with pytest.raises(CraterlogError, match="cannot be reached: Connection refused"):
        install(f"http://{HOST}:{free_port()}", OBJECTS, "global")
