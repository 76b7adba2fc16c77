"""Inputs far past what users bring, under a cap on memory and time: `python -m benchmarks.hostile`.

Exits 1 if one is not cut, refused or read as the limits say.
"""

import gzip
import resource
import sys
import tarfile
import tempfile
from pathlib import Path

import zstandard

from benchmarks.measure import print_row, run
from tests.support.cli import COMMAND, environment
from tests.support.logs import crater_log, tar_of

ADDRESS_SPACE_BYTES = 1024**3
CPU_S = 600
FILLER = zstandard.compress(b"a line of a log\n" * 4_000_000)


def endless_line(path):
    megabyte = zstandard.compress(b"x" * 1_000_000)
    head, tail = map(zstandard.compress, crater_log(output="[INFO] [stdout] |\n").split(b"|"))
    path.write_bytes(head + megabyte * 1000 + tail)


def zstd_bomb(path):
    path.write_bytes(FILLER * 16_000)


def gzip_bomb(path):
    path.write_bytes(gzip.compress(b"x" * 50_000_000) * 400)


def terabyte_member(path):
    member = tarfile.TarInfo("error/reg/a/1.0.0/beta.txt")
    member.size = 10**12
    path.write_bytes(zstandard.compress(member.tobuf(tarfile.GNU_FORMAT)) + FILLER * 16_000)


def climbing_paths(path):
    path.write_bytes(tar_of({"../../up.txt": crater_log("a"), "/abs.txt": crater_log("b")}))


def million_files(path):
    path.mkdir()
    for number in range(1_000_000):
        (path / f"{number}.txt").write_bytes(b"crate skipped")


# Each input, and the exit status that it should get.
CASES = {
    endless_line: 0,
    zstd_bomb: 1,
    gzip_bomb: 1,
    terabyte_member: 1,
    climbing_paths: 0,
    million_files: 0,
}


def cap():
    resource.setrlimit(resource.RLIMIT_AS, (ADDRESS_SPACE_BYTES, ADDRESS_SPACE_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_S, CPU_S))


def main():
    wrong = 0
    for make, status in CASES.items():
        with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile() as messages:
            make(Path(scratch, "input"))
            options = {"cwd": scratch, "env": environment(), "stderr": messages, "preexec_fn": cap}
            done = run([*COMMAND, "triage", "input"], check=False, **options)
            messages.seek(0)
            said = messages.read().decode().splitlines()
        wrong += done.status != status or len(said) != 1
        print_row(make.__name__, f"{done.seconds:.1f} s", f"{done.peak_bytes / 1e6:.0f} MB", *said)
    sys.exit(wrong > 0)


if __name__ == "__main__":
    main()
