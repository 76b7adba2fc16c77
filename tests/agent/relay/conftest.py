import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.crater import CraterServer


@pytest.fixture
def server():
    with CraterServer() as running:
        yield running


@pytest.fixture
def small_disk(tmp_path):
    """A file system of 256 KiB, mounted in a namespace that ends with the test."""
    script = 'mount -t tmpfs -o size=256k tmpfs "$0" && echo mounted && cat'
    if sys.platform != "linux" or not shutil.which("unshare"):
        pytest.skip("needs unshare")
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if holder.stdout.readline() != b"mounted\n":
            pytest.skip("cannot mount a small file system here")
        yield Path(f"/proc/{holder.pid}/root{tmp_path}")
