"""What only the SQLite store has: a file, its versions, and an index that cannot forget."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta
from random import Random

import pytest

from craterlog_core.errors import StoreError, UnavailableError
from craterlog_store.conditions import EVERYTHING
from craterlog_store.opening import open_store
from craterlog_store.query import parse
from craterlog_store.sqlite import schema
from craterlog_store.sqlite import store as sqlite
from tests.support.logs import NOON, make_classified
from tests.support.records import CLASSIFIED


def execute(path, statement):
    with closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(statement).fetchall()


@pytest.fixture
def path(tmp_path):
    with open_store(tmp_path / "a.db", create=True) as store:
        store.put([CLASSIFIED])
    return tmp_path / "a.db"


def test_a_missing_file_is_not_made_by_a_reader(tmp_path):
    with pytest.raises(StoreError, match="no such store"):
        open_store(tmp_path / "typo.db")
    assert list(tmp_path.iterdir()) == []


def test_a_newer_store_is_refused_and_left_alone(path):
    execute(path, "PRAGMA user_version = 99")
    before = path.read_bytes()
    with pytest.raises(StoreError, match=r"a\.db: written by a newer craterlog \(format 99"):
        open_store(path, create=True)
    assert path.read_bytes() == before


def test_another_programs_file_is_refused_and_left_alone(tmp_path):
    execute(tmp_path / "crater.db", "CREATE TABLE results (log BLOB)")
    (tmp_path / "log.txt").write_text("[INFO] a log\n" * 100)
    for name, reason in {
        "crater.db": "some other program",
        "log.txt": "not a craterlog store",
    }.items():
        before = (tmp_path / name).read_bytes()
        with pytest.raises(StoreError, match=reason):
            open_store(tmp_path / name, create=True)
        assert (tmp_path / name).read_bytes() == before


def test_a_migration_is_done_whole_or_not_at_all(path, monkeypatch):
    released, step = schema.MIGRATIONS, "ALTER TABLE builds ADD COLUMN colour TEXT"
    monkeypatch.setattr(schema, "MIGRATIONS", (*released, (step, "NOT SQL")))
    with pytest.raises(StoreError):
        open_store(path)
    assert execute(path, "PRAGMA user_version") == [(len(released),)]

    monkeypatch.setattr(schema, "MIGRATIONS", (*released, (step,)))
    with open_store(path) as store:
        assert list(store.scan(EVERYTHING)) == [CLASSIFIED]
    assert execute(path, "SELECT colour FROM builds") == [(None,)]


def test_it_can_be_opened_and_read_while_another_process_writes(path):
    with closing(sqlite3.connect(path)) as writer:
        writer.execute("BEGIN EXCLUSIVE")
        writer.execute("DELETE FROM builds")
        with open_store(path) as store:
            assert store.search(parse("café"), 5) == [CLASSIFIED.build]


def test_importing_again_does_not_index_the_log_again(path):
    before = execute(path, "SELECT * FROM words_data")
    with open_store(path) as store:
        store.put([CLASSIFIED])
        assert store.count(parse("café")) == 1
    assert execute(path, "SELECT * FROM words_data") == before


def test_the_words_of_replaced_and_deleted_logs_are_dropped_once_they_are_most(path):
    with open_store(path) as store:
        store.put([make_classified(f"c{n}", log=b"old words") for n in range(3)])
        store.put([make_classified("c0", log=b"new words", received_at=NOON + timedelta(1))])
        assert (store.count(parse("old")), store.count(parse("words"))) == (2, 3)

        assert store.delete(parse("old")) == 2
        assert [store.count(parse(q)) for q in ("old", "new", "dependency:Grit_Sys")] == [0, 1, 1]
    assert execute(path, "SELECT count(*) FROM words WHERE words MATCH 'old'") == [(0,)]


def test_a_log_cannot_forge_a_dependency(sqlite_store):
    sqlite_store.put([make_classified(log="§serde §sand¬rs".encode())])
    assert sqlite_store.count(parse("dependency:serde OR dependency:sand-rs")) == 0
    assert sqlite_store.count(parse("serde sand-rs")) == 1


def test_a_full_disk_loses_nothing_stored_and_the_write_works_later(path):
    big = make_classified("big", log=Random(0).randbytes(1_000_000))
    with open_store(path) as store:
        with store._database.reading() as connection:
            connection.execute("PRAGMA max_page_count = 40")
        with pytest.raises(UnavailableError, match=r"a\.db: the disk is full"):
            store.put([big])
        assert list(store.scan(EVERYTHING)) == [CLASSIFIED]

        connection.execute("PRAGMA max_page_count = 100000")
        store.put([big])
        assert (store.count(EVERYTHING), store.log(big.build.id)) == (2, big.log)


def test_several_writers_can_create_one_store_at_once(tmp_path):
    def create(name):
        with open_store(tmp_path / name, create=True) as store:
            return store.count(EVERYTHING)

    with ThreadPoolExecutor(4) as threads:
        assert set(threads.map(create, [f"{n // 4}.db" for n in range(120)])) == {0}


def test_a_damaged_log_is_reported_and_mended_by_importing_it_again(path):
    execute(path, "UPDATE bodies SET log = substr(log, 1, 20)")
    with open_store(path) as store:
        with pytest.raises(StoreError, match="a stored build is damaged"):
            store.log(CLASSIFIED.build.id)
        store.put([CLASSIFIED])
        assert store.log(CLASSIFIED.build.id) == CLASSIFIED.log


@pytest.mark.parametrize("builds", [0, 1, 2, 3, 4, 11])
def test_a_count_that_threads_share_misses_and_repeats_nothing(sqlite_store, monkeypatch, builds):
    monkeypatch.setattr(sqlite, "_COUNTING_THREADS", 3)
    monkeypatch.setattr(sqlite, "_COUNTED_IN_A_THREAD", 1)
    sqlite_store.put([make_classified(f"c{n}", log=b"flint\n") for n in range(builds)])
    assert sqlite_store.count(parse("flint side:start")) == builds
    assert sqlite_store.count(parse("flint side:end")) == 0
