"""What the fuzzers check. The seeded property tests run the same functions."""

from contextlib import suppress

import msgspec

from craterlog_core.errors import QueryError
from craterlog_core.records import Origin
from craterlog_ingest.facts import describe
from craterlog_logtext.decode import readable
from craterlog_logtext.framing import read_frame
from craterlog_store.query import parse
from tests.support.classify import built_in
from tests.support.logs import NOON


def check_log(log):
    text = readable(log)
    text.decode()
    assert not {0x00, 0x0D, 0x1B} & set(text)
    assert read_frame(log).text.count(b"\n") == text.count(b"\n")
    if b"\n" in log and b"\0" not in log:
        assert text.count(b"\n") == log.count(b"\n")

    event = describe(log, Origin(source="fuzz"), received_at=NOON)
    build = built_in().classify(event)
    msgspec.json.encode([build, built_in().why(event)])
    failed = build.outcome == "failed"
    assert failed == bool(build.cause) == bool(build.fingerprint) == bool(build.title)
    lines = read_frame(log).text.decode().split("\n")
    for evidence in build.evidence:
        assert 1 <= evidence.line <= len(lines)
        # A message in JSON, or with the playground's links, is quoted as it renders.
        line = lines[evidence.line - 1]
        assert evidence.text in line or '{"' in line or "](http" in line


def check_query(data):
    with suppress(QueryError):
        parse(data.decode(errors="surrogateescape"))
