import subprocess
import sys
from pathlib import Path


def test_the_quick_tests_skip_those_that_need_a_browser():
    command = [sys.executable, "-m", "pytest", "--quick", "-q", "tests/web/test_browser_triage.py"]
    done = subprocess.run(
        command, cwd=Path(__file__).parents[1], capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout
    assert " skipped" in done.stdout
