"""Writes a crater archive of any size from a small run: `python -m benchmarks.archive CRATES OUT`.

Each copy of a crate gets its own name and hashes. The other words repeat, which flatters the index.
"""

import argparse
import io
import random
import re
import tarfile
from itertools import groupby
from pathlib import Path

import zstandard

from craterlog_sources.files import Reading
from craterlog_sources.reader import read_sources

SAMPLE = Path(__file__).parents[1] / "examples/demo-1"
_HASH = re.compile(rb"\b[0-9a-f]{8}(?=[0-9a-f]{8}(?:[0-9a-f]{48})?\b)")


def write_archive(crates, out, sample=SAMPLE):
    logs = (log for log in read_sources([str(sample)], Reading(print)) if log.origin.version)
    pairs = [list(pair) for _, pair in groupby(logs, lambda log: log.origin.crate)]
    chance = random.Random(0)
    with (
        zstandard.open(out, "wb") as stream,
        tarfile.open(fileobj=stream, mode="w|", format=tarfile.GNU_FORMAT) as archive,
    ):
        for number in range(crates):
            for log in chance.choice(pairs):
                origin, salt = log.origin, chance.randbytes(4).hex().encode()
                name = f"{origin.crate}{number}"
                text = _HASH.sub(salt, log.data.replace(origin.crate.encode(), name.encode()))
                path = f"{origin.comparison}/reg/{name}/{origin.version}/{origin.toolchain}.txt"
                member = tarfile.TarInfo(path)
                member.size = len(text)
                archive.addfile(member, io.BytesIO(text))
            archive.members.clear()  # tarfile remembers every header


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("crates", type=int)
    parser.add_argument("out", type=Path)
    parser.add_argument("--sample", type=Path, default=SAMPLE, help="an archive or its folder")
    write_archive(**vars(parser.parse_args()))
