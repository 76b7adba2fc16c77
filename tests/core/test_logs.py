import json
import subprocess
import sys

from tests.support.cli import environment

PROGRAM = """
import logging, structlog
from craterlog_core.logs import configure_logging
configure_logging()
structlog.get_logger().warning("dead letter", reason="\\x1b[2J")
logging.getLogger("kafka.admin").debug("password")
logging.getLogger("httpx").info("https://hooks.example/secret")
"""


def run(**variables):
    command = [sys.executable, "-c", PROGRAM]
    return subprocess.run(
        command, env=environment(**variables), capture_output=True, text=True
    ).stderr


def test_off_a_terminal_the_log_is_json_and_clients_stay_quiet_even_when_debugging():
    entry = json.loads(run(CRATERLOG_LOG_LEVEL="DEBUG"))
    assert entry.pop("timestamp").endswith("Z")
    assert entry == {"event": "dead letter", "level": "warning", "reason": "\x1b[2J"}


def test_text_spells_out_escape_sequences():
    assert run(CRATERLOG_LOG_FORMAT="text").endswith("reason='\\x1b[2J'\n")
