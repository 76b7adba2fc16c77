import pytest

from craterlog_core.errors import QueryError
from craterlog_store.matches import Snippet, regex_search, snippets
from craterlog_store.query import parse
from tests.support.logs import crater_log, make_classified


def test_snippets_have_whole_words_and_each_adds_a_term():
    log = "despacé\n\x1b[31mé No SPACE_left\x1b[0m\né No SPACE_left\nspace\nleft\nE0308\nunwanted\n".encode()
    assert snippets(log, parse('"space left" OR e0308 -unwanted')) == [
        Snippet(2, "é No SPACE_left", ((5, 15),)),
        Snippet(6, "E0308", ((0, 5),)),
    ]


def test_the_best_line_has_most_terms_and_is_evidence_rather_than_craters_echo():
    output = "[INFO] [stdout] on and on\n" * 50 + "[INFO] [stdout] No space left on device\n" * 2
    log = crater_log(output=output)
    [best] = snippets(log, parse("on device no"))
    assert (best.line, best.spans) == (61, ((16, 18), (30, 32), (33, 39)))
    assert [one.line for one in snippets(log, parse("on"))] == [11]
    assert [one.line for one in snippets(log, parse("on"), evidence=[62, 999])] == [62]


def test_a_long_line_is_shown_around_the_match():
    [snippet] = snippets(b"x " * 5000 + b"needle" + b" y" * 5000, parse("needle"))
    [(start, end)] = snippet.spans
    assert (snippet.text[0], snippet.text[start:end], snippet.text[-1], len(snippet.text)) == (
        "…",
        "needle",
        "…",
        240,
    )


def test_a_pattern_finds_the_routine_lines_that_the_index_leaves_out(sqlite_store):
    sqlite_store.put([make_classified("pebble", log=crater_log()), make_classified("other")])

    assert sqlite_store.count(parse('"docker inspect"')) == 0
    [(build, [snippet])] = regex_search(sqlite_store, r'"docker" "insp\w+"')
    assert (build.crate, snippet.line) == ("pebble", 12)


def test_a_bad_pattern_is_refused_before_any_log_is_read(sqlite_store):
    with pytest.raises(QueryError, match=r"pattern '\(a': missing \)"):
        regex_search(sqlite_store, "(a")
