"""Clients that stall and servers that drip.

The limit under test is made short and the others endless, so a test hangs where it would fail.
"""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import pytest

from craterlog_agent.relay import server as relay_server
from craterlog_agent.relay.messages import MAX_BODY_BYTES
from tests.agent.relay.test_forwarding import RECORD, RESULT, connect, read_to_end
from tests.support.agent import Drops, MemorySink, relay_thread
from tests.support.cli import wait_until
from tests.support.crater import Agent, LoopbackServer

PROMISE = f"POST {RECORD} HTTP/1.1\r\nHost: a\r\nContent-Length: {MAX_BODY_BYTES}\r\n\r\n".encode()
STALLS = {"silent": b"", "in the head": PROMISE[:20], "in the body": PROMISE + b"{"}
any_stall = pytest.mark.parametrize("sent", STALLS.values(), ids=STALLS)


@pytest.fixture(autouse=True)
def endless_limits(monkeypatch):
    for limit in ("CLIENT_TIMEOUT_S", "LAST_ANSWER_S", "_WAIT_FOR_MEMORY_S"):
        monkeypatch.setattr(relay_server, limit, 3600)


class DrippingServer(LoopbackServer):
    def __init__(self, start):
        self._start = start
        self.asked, self.hung_up = threading.Event(), threading.Event()

    def respond(self, handler):
        self.asked.set()
        handler.close_connection = True
        with suppress(OSError):
            handler.wfile.write(self._start)
            while not self.hung_up.wait(0.02):
                handler.wfile.write(b"a")
        self.hung_up.set()


def stall(url, sent):
    connection = connect(url)
    connection.sendall(sent)
    return connection


@any_stall
def test_more_stalled_clients_than_there_is_room_for_do_not_keep_a_result_out(
    server, tmp_path, monkeypatch, sent
):
    monkeypatch.setattr(relay_server, "MAX_CONNECTIONS", 16)
    drops, sink = Drops(), MemorySink()
    with relay_thread(server.url, tmp_path, sink) as url, ExitStack() as stack:
        stalled = [stack.enter_context(stall(url, sent)) for _ in range(40)]
        assert Agent(url).http.post(RECORD, content=RESULT).status_code == 200
        assert read_to_end(stalled[0]).startswith(b"HTTP/1.1 503 ")
    assert (len(sink.logs()), drops.counted()) == (1, {})


def test_a_client_that_drips_is_given_up(server, tmp_path, monkeypatch):
    monkeypatch.setattr(relay_server, "CLIENT_TIMEOUT_S", 0.3)
    with relay_thread(server.url, tmp_path, MemorySink()) as url, stall(url, PROMISE) as client:
        client.settimeout(0.02)

        def drip():
            with suppress(ConnectionError):
                client.sendall(b" ")
            with suppress(TimeoutError):
                return client.recv(100)

        assert wait_until(drip).startswith(b"HTTP/1.1 503 ")
    assert not server.seen


@any_stall
def test_a_stalled_client_does_not_keep_the_relay_from_stopping(
    server, tmp_path, monkeypatch, sent
):
    monkeypatch.setattr(relay_server, "LAST_ANSWER_S", 0.1)
    with relay_thread(server.url, tmp_path, MemorySink()) as url:
        client = stall(url, sent)
    assert read_to_end(client).startswith(b"HTTP/1.1 503 ")


def test_a_client_that_does_not_read_does_not_keep_the_relay_from_stopping(
    server, tmp_path, monkeypatch
):
    monkeypatch.setattr(relay_server, "LAST_ANSWER_S", 0.1)
    server.script.append((200, {}, bytes(MAX_BODY_BYTES)))
    with relay_thread(server.url, tmp_path, MemorySink()) as url:
        client = stall(url, b"GET / HTTP/1.1\r\nHost: a\r\n\r\n")
        assert client.recv(12, socket.MSG_WAITALL) == b"HTTP/1.1 200"
    assert len(read_to_end(client)) < MAX_BODY_BYTES


@pytest.mark.parametrize(
    "start",
    [b"HTTP/1.1 200 OK\r\nX: ", b"HTTP/1.1 200 OK\r\nContent-Length: 99999\r\n\r\n", b"HTTP/1.1 200 OK\r\n\r\n"],
    ids=["head", "body", "body of no stated length"],
)  # fmt: skip
def test_a_server_that_drips_is_hung_up_on_and_gives_503(tmp_path, start):
    with (
        DrippingServer(start) as server,
        relay_thread(server.url, tmp_path, MemorySink(), timeout_s=0.5) as url,
    ):
        assert Agent(url).http.post("/agent-api/heartbeat").status_code == 503
        assert server.hung_up.wait(60)


def test_a_server_that_drips_does_not_keep_the_relay_from_stopping(tmp_path, monkeypatch):
    monkeypatch.setattr(relay_server, "LAST_ANSWER_S", 0.1)
    with DrippingServer(b"HTTP/1.1 200 OK\r\n\r\n") as server, ThreadPoolExecutor() as pool:
        with relay_thread(server.url, tmp_path, MemorySink(), timeout_s=3600) as url:
            reply = pool.submit(Agent(url).http.post, "/agent-api/heartbeat")
            assert server.asked.wait(60)
        assert reply.result().status_code == 503
        server.hung_up.set()
