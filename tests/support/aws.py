"""Stand-ins for AWS: made-up credentials, and a check of SigV4 written from its specification."""

import hmac
import os
import re
import socket
from contextlib import contextmanager
from hashlib import sha256
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, quote, urlsplit

import httpx
import pytest

from scripts.servers.process import HOST
from tests.support.serving import serving

KEY_ID, SECRET, REGION = "MADEUPKEYID", "made-up-secret", "eu-north-1"


@pytest.fixture
def aws(monkeypatch, tmp_path):
    """Keeps AWS's libraries from the user's own credentials, and from all but loopback."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, str(tmp_path / "absent"))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", KEY_ID)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
    look_up, strangers = socket.getaddrinfo, []

    def only_loopback(host, *arguments, **options):
        if host not in (HOST, "localhost"):
            strangers.append(host)
            raise OSError("the tests stay on loopback")
        return look_up(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)
    yield
    assert strangers == []


def signature(service, time, method, path, query, signed_headers, body=b""):
    """What AWS expects of a request with these parts, given our secret."""
    pairs = sorted((quote(name, safe=""), quote(value, safe="")) for name, value in query)
    request = [
        method,
        quote(path),
        "&".join(map("=".join, pairs)),
        "".join(f"{name}:{value}\n" for name, value in signed_headers.items()),
        ";".join(signed_headers),
        sha256(body).hexdigest(),
    ]
    scope = [time[:8], REGION, service, "aws4_request"]
    key = f"AWS4{SECRET}".encode()
    for part in scope:
        key = hmac.digest(key, part.encode(), "sha256")
    digest = sha256("\n".join(request).encode()).hexdigest()
    text = "\n".join(["AWS4-HMAC-SHA256", time, "/".join(scope), digest])
    return hmac.digest(key, text.encode(), "sha256").hex()


@contextmanager
def signed_domain(opensearch):
    """The URL of a proxy that passes only requests that are signed with our secret."""
    upstream = httpx.Client(base_url=opensearch, timeout=120, trust_env=False)

    class Gate(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            reply = httpx.Response(403, json={"message": "the signature does not match"})
            if self.is_signed(body):
                headers = {"content-type": self.headers["content-type"]}
                reply = upstream.request(self.command, self.path, content=body, headers=headers)
            self.send_response(reply.status_code)
            self.end_headers()
            self.wfile.write(reply.content)

        do_PUT = do_POST = do_DELETE = do_GET

        def is_signed(self, body):
            claim = self.headers.get("authorization", "")
            if not (found := re.search(r"SignedHeaders=(\S+), Signature=(\w+)", claim)):
                return False
            signed = {name: self.headers[name] for name in found[1].split(";")}
            url, time = urlsplit(self.path), self.headers["x-amz-date"]
            query = parse_qsl(url.query, keep_blank_values=True)
            return found[2] == signature("es", time, self.command, url.path, query, signed, body)

    with upstream, serving(Gate) as url:
        yield url
