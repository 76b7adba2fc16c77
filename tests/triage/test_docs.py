"""The manual's examples print what it says they do."""

import re
import shlex
from pathlib import Path

import pytest

from craterlog_store.fields import FIELDS
from craterlog_store.query import parse
from tests.support.cli import craterlog

ROOT = Path(__file__).parents[2]


def plain(text):
    """Without what depends on the width of the terminal."""
    return " ".join(text.replace("─", "").split())


@pytest.mark.parametrize("page", ["triage.md", "search.md"])
def test_the_commands_print_what_the_page_shows(page, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    blocks = re.findall(r"```console\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    examples = re.split(r"(?m)^\$ craterlog ", "".join(blocks))[1:]
    assert len(examples) > 3
    for example in examples:
        command, _, shown = example.partition("\n")
        done = craterlog(*shlex.split(command), cwd=tmp_path)
        rest = plain(done.out + done.err)
        for piece in filter(None, map(plain, shown.split("…"))):
            assert piece in rest, command
            rest = rest.partition(piece)[2]


def test_the_search_page_lists_every_field_and_its_queries_parse():
    page = (ROOT / "docs/search.md").read_text()
    listed = {
        field: kind
        for kind, fields in re.findall(r"(?m)^\| (\w+) \| [^|]+ \| (`.*`) \|$", page)
        for field in re.findall(r"\w+", fields)
    }
    assert listed == {field: kind.value for field, kind in FIELDS.items()}
    table = page.partition("## Queries")[2].partition("## Fields")[0]
    queries = re.findall(r"`(.+?)`", " ".join(re.findall(r"(?m)^\| (`.*?`) \|", table)))
    assert len([parse(query) for query in queries]) > 10
