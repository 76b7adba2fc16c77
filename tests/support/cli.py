"""Runs the command as a user would: in a process of its own, with none of our settings."""

import json
import os
import subprocess
import sys
import time

COMMAND = [sys.executable, "-m", "craterlog"]


def environment(**variables):
    clean = {k: v for k, v in os.environ.items() if not k.startswith("CRATERLOG_")}
    return clean | variables


def craterlog(*arguments, stdin=b"", code=0, cwd=None, env=None):
    """The finished process, with `out` and `err` as text. Fails unless it exited with `code`."""
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)],
        input=stdin,
        capture_output=True,
        cwd=cwd,
        env=environment(**(env or {})),
        timeout=300,
    )
    done.out, done.err = done.stdout.decode(errors="replace"), done.stderr.decode(errors="replace")
    assert "Traceback" not in done.err, done.err
    assert done.returncode == code, done.err
    return done


def craterlog_json(*arguments, **options):
    lines = craterlog(*arguments, "--json", **options).stdout.splitlines()
    return [json.loads(line) for line in lines]


def wait_until(condition, timeout_s=120):
    """Polls until the condition gives something true, and returns that."""
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)
    return result
