"""Writes a crater archive of any size: `python -m benchmarks.archive CRATES OUT`.

Each crate is a copy of one from `examples/demo-1` under a name and hashes of its own. A quarter of
the builds fail. Invented dependencies and warnings bring the logs up to size: most stay small and
a few grow large. The failures themselves repeat, and so do the words around the invented ones.
"""

import argparse
import io
import math
import random
import re
import tarfile
from collections import defaultdict
from itertools import accumulate, groupby, product
from pathlib import Path

import zstandard

from craterlog_sources.files import Reading
from craterlog_sources.reader import read_sources

SAMPLE = Path(__file__).parents[1] / "examples/demo-1"
USUAL_KB, SAMPLE_KB = 16, 4
SHARES = {"test-pass": 70, "build-fail": 20, "spurious-regressed": 6, "regressed": 3, "fixed": 1}
_HASH = re.compile(rb"(?<!sha256:)\b[0-9a-f]{8}(?=[0-9a-f]{8}(?:[0-9a-f]{48})?\b)")
_FIRST_COMPILING = re.compile(rb"\[INFO\] \[stderr\] +Compiling .*\n")
_SYLLABLES = ["".join(letters) for letters in product("bdfgklmnprstvz", "aeiou")]
_WARNING = """\
warning: {kind} `{name}` is never used
   --> src/{module}.rs:{line}:8
    |
{line} | pub {kind} {name}({argument}: &{type}) -> Option<{other}> {{
    |        {marks}
    |
    = note: `#[warn(dead_code)]` on by default

"""


class Filler:
    """Lines that make a log longer and leave its outcome alone."""

    def __init__(self, chance, mean_bytes):
        self._chance, self._mean_bytes = chance, mean_bytes
        self._words = [self._word() for _ in range(50_000)]
        self._releases = [
            f"{name} v{chance.randrange(3)}.{chance.randrange(30)}.{chance.randrange(20)}"
            for name in self._words[:20_000]
        ]
        # A few packages are in most crates, and most packages in a few.
        self._popularity = list(accumulate(1 / rank for rank in range(1, len(self._releases) + 1)))
        self._warnings = [self._warning() for _ in range(100_000)]

    def draw(self):
        """The lines to put before and after the crate's own `Compiling`."""
        size = min(self._chance.lognormvariate(-0.5, 1) * self._mean_bytes, 1e6)
        packages = math.floor(size / 3 / 42)
        drawn = self._chance.choices(self._releases, cum_weights=self._popularity, k=packages)
        progress = (f"[INFO] [stderr]    Compiling {one}\n" for one in dict.fromkeys(drawn))
        before = "".join(progress).encode()
        count = round((size - len(before)) / len(self._warnings[0]))
        return before, b"".join(self._chance.choices(self._warnings, k=count))

    def _word(self):
        return "".join(self._chance.choices(_SYLLABLES, k=self._chance.randint(2, 4)))

    def _warning(self):
        verb, noun, module, argument, first, second = self._chance.choices(self._words, k=6)
        name = f"{verb}_{noun}"
        text = _WARNING.format(
            kind="fn",
            name=name,
            module=module,
            line=self._chance.randrange(100, 1000),
            argument=argument,
            type=first.title(),
            other=second.title(),
            marks="^" * len(name),
        )
        return "".join(f"[INFO] [stdout] {line}\n" for line in text.splitlines()).encode()


def write_archive(crates, out, kb=USUAL_KB):
    pairs = defaultdict(list)
    logs = read_sources([str(SAMPLE)], Reading(print))
    for (comparison, _), pair in groupby(
        logs, lambda log: (log.origin.comparison, log.origin.crate)
    ):
        pairs[comparison].append(list(pair))
    chance = random.Random(0)
    filler = Filler(chance, (kb - SAMPLE_KB) * 1000)
    with (
        zstandard.open(out, "wb") as stream,
        tarfile.open(fileobj=stream, mode="w|", format=tarfile.GNU_FORMAT) as archive,
    ):
        for number in range(crates):
            [comparison] = chance.choices(list(SHARES), SHARES.values())
            before, after = filler.draw()
            for log in chance.choice(pairs[comparison]):
                origin, salt = log.origin, chance.randbytes(4).hex().encode()
                name = f"{origin.crate}{number}"
                text = _HASH.sub(salt, log.data).replace(origin.crate.encode(), name.encode())
                if own := _FIRST_COMPILING.search(text):
                    text = text[: own.start()] + before + own[0] + after + text[own.end() :]
                path = f"{comparison}/reg/{name}/{origin.version}/{origin.toolchain}.txt"
                member = tarfile.TarInfo(path)
                member.size = len(text)
                archive.addfile(member, io.BytesIO(text))
            archive.members.clear()  # tarfile remembers every header
    return out


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("crates", type=int)
    parser.add_argument("out", type=Path)
    parser.add_argument("--kb", type=int, default=USUAL_KB, help="a log's mean size, from 4 up")
    write_archive(**vars(parser.parse_args()))
