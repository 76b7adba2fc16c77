import re
import signal
import socket
import subprocess

import httpx

from tests.support.cli import COMMAND, craterlog, environment
from tests.support.stores import stored
from tests.support.web import small_run

TOKEN = "correct-horse-battery"


def test_it_serves_behind_the_token_never_logs_it_and_stops_cleanly(store, store_options, tmp_path):
    build = stored(store, small_run())[0]
    (tmp_path / "token").write_text(f"{TOKEN}\n")
    variables = {
        "CRATERLOG_WEB_TOKEN_FILE": str(tmp_path / "token"),
        "CRATERLOG_LOG_LEVEL": "debug",
    }
    command = [*COMMAND, "serve", "--listen", "0", "--metrics-listen", "0", *store_options]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, env=environment(**variables), text=True
    ) as process:
        try:
            said = ""
            while not (address := re.search(r"Serving on (http://127\.0\.0\.1:\d+)", said)):
                line = process.stderr.readline()
                assert line, said
                said += line
            with httpx.Client(base_url=address[1], timeout=120, trust_env=False) as client:
                log = f"/builds/{build.build.id}/log"
                assert client.get(log, params={"token": TOKEN}).status_code == 401
                assert (
                    client.post(log, data={"token": TOKEN}, follow_redirects=True).content
                    == build.log
                )
                metrics_port = re.search(r'"port": (\d+)', said)[1]
                metrics = client.get(f"http://127.0.0.1:{metrics_port}/metrics").text
        finally:
            process.send_signal(signal.SIGTERM)
        said += process.stderr.read()
    assert 'craterlog_web_request_seconds_count{route="raw_log",status="200"} 1.0' in metrics
    assert process.returncode == 0
    assert TOKEN not in said


def test_it_will_not_listen_for_other_machines_unguarded(tmp_path):
    done = craterlog("serve", "--listen", "0.0.0.0:0", "--store", tmp_path / "absent.db", code=2)
    assert done.err == (
        "craterlog: --listen 0.0.0.0 lets other machines read every log; set CRATERLOG_WEB_TOKEN or"
        " CRATERLOG_WEB_TOKEN_FILE, or pass --no-token if something else guards it\n"
    )


def test_a_busy_port_gets_one_line(sqlite_store, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = craterlog("serve", "--listen", port, "--store", tmp_path / "store.db", code=1)
    assert done.err == (
        f"craterlog: cannot listen on 127.0.0.1:{port}: Address already in use;"
        " choose another with --listen\n"
    )
