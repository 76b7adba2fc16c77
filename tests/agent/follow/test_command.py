"""`craterlog ship --follow` as a process, into a store."""

import shutil
import subprocess

import pytest

from tests.support.cli import COMMAND, craterlog, craterlog_json, environment
from tests.support.crater import agent_line, agent_stderr
from tests.support.logs import DISK_FULL, FINISHED


def stored(folder, *fields):
    builds = craterlog_json("search", "*", cwd=folder)
    return sorted(tuple(build[field] for field in fields) for build in builds)


@pytest.mark.skipif(not shutil.which("cargo"), reason="needs cargo")
def test_a_real_cargo_test_becomes_one_build(tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "Cargo.toml").write_text(
        '[package]\nname = "pebble"\nversion = "0.3.1"\nedition = "2021"\n'
    )
    (tmp_path / "src/lib.rs").write_text("#[test]\nfn weighs_seven() { assert_eq!(3 + 3, 7); }\n")
    command = ["cargo", "test", "--offline"]
    with subprocess.Popen(
        command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ) as cargo:
        ship = [*COMMAND, "ship", "--follow", "-", "--host", "laptop"]
        subprocess.run(
            ship, stdin=cargo.stdout, cwd=tmp_path, env=environment(), check=True, timeout=300
        )
    assert stored(tmp_path, "cause", "host", "live", "complete") == [
        ("test-failed", "laptop", True, True)
    ]


def test_an_agents_standard_error_becomes_builds_until_it_runs_several_workers(tmp_path):
    text, _ = agent_stderr({"pebble": (FINISHED, DISK_FULL)})
    more, _ = agent_stderr({"flint": (FINISHED, FINISHED)})
    restarted = agent_line("running tasks in 8 threads...", "crater::runner")
    done = craterlog("ship", "--follow", "-", stdin=text + restarted + more, cwd=tmp_path, code=1)
    assert "craterlog: -: this crater agent runs several workers" in done.err
    assert stored(tmp_path, "crate", "side", "experiment", "cause") == [
        ("pebble", "end", "pr-1", "no-space"),
        ("pebble", "start", "pr-1", None),
    ]
