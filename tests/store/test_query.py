from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from craterlog_core.errors import QueryError
from craterlog_core.records import Build
from craterlog_store.conditions import (
    EVERYTHING,
    And,
    Equals,
    Exists,
    Not,
    Or,
    Phrase,
    Prefix,
    Range,
)
from craterlog_store.fields import FIELDS
from craterlog_store.query import MAX_NESTING, MAX_TERMS, parse
from tests.support.records import CLASSIFIED

A, B, C = Phrase("a"), Phrase("b"), Phrase("c")


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("*", EVERYTHING),
        ("a b OR c", Or((And((A, B)), C))),
        ("a AND (b OR c)", And((A, Or((B, C))))),
        ("-a -(b OR c)", And((Not(A), Not(Or((B, C)))))),
        ("a or ORE", And((A, Phrase("or"), Phrase("ORE")))),
        (r'"say \"OR\" (now)"', Phrase('say "OR" (now)')),
        ("openssl-sys", Phrase("openssl-sys")),
        ("--frozen", Phrase("--frozen")),
        ("serde_json::from_str", Phrase("serde_json::from_str")),
        ("src/lib.rs:12:5", Phrase("src/lib.rs:12:5")),
        ("https://a.example/x", Phrase("https://a.example/x")),
        ("error: a", And((Phrase("error:"), A))),
        ("(unwrap())", Phrase("unwrap()")),
        ("toolchain:try#ab+rustflags=-Dx", Equals("toolchain", "try#ab+rustflags=-Dx")),
        ("crater_result:build-fail:oom", Equals("crater_result", "build-fail:oom")),
        ('crate:"a*"', Equals("crate", "a*")),
        ("crate:a*", Prefix("crate", "a")),
        ("-host:*", Not(Exists("host"))),
        ("live:true", Equals("live", True)),
        ('title:"a b"', Phrase("a b", "title")),
        ("details.library:ssl", Equals("details.library", "ssl")),
        ("attempts:>=2", Range("attempts", low=2)),
        ("attempts:2", Range("attempts", 2, 2)),
        ("received_at:>2026-03-01", Range("received_at", low=datetime(2026, 3, 2, tzinfo=UTC))),
        (
            "finished_at:<=2026-03-01T13:00+01:00",
            Range("finished_at", high=datetime(2026, 3, 1, 12, tzinfo=UTC)),
        ),
    ],
)
def test_a_query_means_what_it_says(text, query):
    assert parse(text) == query


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (" ", "it is empty"),
        ('a "b', "a quotation mark is never closed"),
        ('crate:"b', "a quotation mark is never closed"),
        ("(a", "a ( is never closed"),
        ("a)", "a ) closes nothing"),
        ("a OR", "a term is missing at its end"),
        ("OR a", "a term is missing before OR"),
        ("casue:oom", "builds have no field casue; did you mean cause?"),
        ("cause:nospace", "nospace is no cause; did you mean no-space?"),
        ("cause:(oom OR ice)", "cause: takes one value"),
        ("live:yes", "live is true or false"),
        ("duration_s:nan", "duration_s takes a number"),
        ("received_at:monday", "received_at takes a time"),
        ("=>", "holds no letter or digit"),
        ("a" * 5000, "over 4096 characters"),
        ("(" * 9 + "a" + ")" * 9, "nests over 8 deep"),
        ("a " * 201, "over 200 terms"),
    ],
    ids=lambda value: value[:20],
)
def test_a_mistyped_query_gets_its_reason(text, reason):
    with pytest.raises(QueryError) as refusal:
        parse(text)
    assert reason in str(refusal.value)


def test_every_field_of_a_build_can_be_asked_for():
    assert set(FIELDS) - {"dependency"} == set(Build.__struct_fields__) - {"details"}


@pytest.mark.parametrize(
    "term", ["café", "cause:compiler-error", "dependency:sand-rs@0*", "evidence:café"]
)
def test_the_deepest_and_longest_queries_run(store, term):
    store.put([CLASSIFIED])
    store.refresh()
    deep = term
    for _ in range(MAX_NESTING):
        deep = f"crate:other OR live:true ({deep})"

    assert store.count(parse(deep)) == 1
    assert store.count(parse(" OR ".join([term] + ["crate:x"] * (MAX_TERMS - 1)))) == 1


PIECES = [
    "(",
    ")",
    "-",
    " ",
    " OR ",
    '"',
    "\\",
    "*",
    ":",
    ">",
    "a",
    "é",
    "\0",
    "\udc80",
    "'",
    "@",
    "2026-03-01",
    "9",
]


@given(
    st.lists(st.sampled_from(PIECES + [f"{field}:" for field in FIELDS]), max_size=8).map("".join)
)
def test_any_text_is_refused_or_splits_the_builds_in_two(sqlite_store, text):
    sqlite_store.put([CLASSIFIED])
    try:
        query = parse(text)
    except QueryError as refusal:
        reason = str(refusal)
    else:
        reason = "query"
        assert sqlite_store.count(query) + sqlite_store.count(Not(query)) == 1
    assert "query" in reason
