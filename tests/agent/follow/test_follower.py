"""Real files, folders and pipes."""

import gzip
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from craterlog_agent.follow import builds, follower, watcher
from craterlog_core.errors import InputError, UnavailableError, UsageError
from tests.support.agent import MemorySink
from tests.support.cli import wait_until
from tests.support.logs import crater_log

ONE, TWO, THREE = (crater_log(crate) for crate in ("pebble", "flint", "slate"))
HEAD = b"".join(TWO.splitlines(keepends=True)[:9])
REST = TWO[len(HEAD) :]


class Shipper:
    def __init__(self, folder):
        self.sink, self.problems = MemorySink(), []
        self.positions = folder / "positions.json"

    def run(self, *sources, stop=None):
        follower.follow(
            list(map(str, sources)),
            lambda: self.sink,
            host="agent-7",
            experiment=None,
            positions_file=self.positions,
            idle_s=960,
            on_problem=lambda problem: self.problems.append(str(problem)),
            stop=stop or threading.Event(),
        )

    @contextmanager
    def following(self, *sources):
        stop = threading.Event()
        with ThreadPoolExecutor() as pool:
            running = pool.submit(self.run, *sources, stop=stop)
            try:
                yield
            finally:
                stop.set()
                running.result()

    def wait_for(self, text):
        """Waits until some stream ends in this text."""

        def sent():
            streams = {}
            for chunk in list(self.sink.chunks):
                streams[chunk.stream_id] = streams.get(chunk.stream_id, b"") + chunk.data
            return any(stream.endswith(text) for stream in streams.values())

        wait_until(sent)

    def logs(self):
        return [log.data for log in self.sink.logs()]


@pytest.fixture
def shipper(tmp_path, monkeypatch):
    monkeypatch.setattr(follower, "POLL_S", 0.01)
    monkeypatch.setattr(builds, "LINGER_S", 300)
    return Shipper(tmp_path)


@pytest.fixture
def log(tmp_path):
    return tmp_path / "agent.log"


def append(path, data):
    with path.open("ab") as file:
        file.write(data)


def test_a_file_is_sent_as_it_grows_from_the_moment_it_exists(shipper, log):
    with shipper.following(log):
        append(log, ONE + HEAD)
        shipper.wait_for(HEAD)
        assert shipper.logs() == [ONE]
        append(log, REST)
    assert shipper.logs() == [ONE, TWO]
    origin = shipper.sink.logs()[0].origin
    assert (origin.source, origin.host, origin.live) == (str(log), "agent-7", True)


def test_a_restart_goes_on_from_the_build_that_was_open(shipper, log):
    for addition in (ONE + HEAD, REST, b"", THREE):
        append(log, addition)
        with shipper.following(log):
            pass
    assert shipper.logs() == [ONE, TWO, THREE]


@pytest.mark.parametrize("whole_folder", [False, True])
def test_a_build_goes_on_through_a_rotation(shipper, log, whole_folder):
    with shipper.following(log.parent if whole_folder else log):
        append(log, ONE + HEAD[:-100])
        wait_until(shipper.logs)
        rotated = log.rename(log.with_suffix(".log.1"))
        log.touch()
        append(rotated, HEAD[-100:])
        append(log, REST + THREE)
        shipper.wait_for(THREE)
    assert shipper.logs() == [ONE, TWO, THREE]


def test_a_rotation_while_stopped_loses_nothing(shipper, log):
    append(log, ONE + HEAD)
    with shipper.following(log):
        pass
    append(log.rename(log.with_suffix(".log.1")), REST)
    append(log, THREE)
    with shipper.following(log):
        shipper.wait_for(THREE)
    assert shipper.logs() == [ONE, TWO, THREE]


def test_a_build_goes_on_through_a_truncation(shipper, log):
    with shipper.following(log):
        append(log, ONE + HEAD)
        shipper.wait_for(HEAD)
        log.write_bytes(REST + THREE)
        shipper.wait_for(THREE)
    assert shipper.logs() == [ONE, TWO, THREE]


def test_a_file_that_cargo_overwrites_is_a_new_build(shipper, log):
    runs = [
        b"error: could not compile `pebble`\n",
        b"   Compiling pebble v0.3.1\n    Finished `dev` profile\n",
    ]
    with shipper.following(log):
        for run in runs:
            log.write_bytes(run)
            shipper.wait_for(run)
    assert shipper.logs() == runs


def test_each_file_of_a_folder_is_a_stream_and_is_sent_once(shipper, tmp_path, monkeypatch):
    monkeypatch.setattr(watcher, "MAX_OPEN_FILES", 2)
    (tmp_path / "old.txt").write_bytes(THREE)
    os.utime(tmp_path / "old.txt", (time.time() - 3600,) * 2)
    (tmp_path / "deeper").mkdir()
    with shipper.following(tmp_path):
        assert wait_until(shipper.logs) == [THREE]
        (tmp_path / "old.txt").rename(tmp_path / "renamed.txt")
        append(tmp_path / "a.log", HEAD)
        shipper.wait_for(HEAD)
        append(tmp_path / "deeper/b.log", ONE)
        append(tmp_path / "a.log", REST)
        shipper.wait_for(ONE)
    with shipper.following(tmp_path):
        pass
    assert (sorted(shipper.logs()), shipper.problems) == (sorted([ONE, TWO, THREE]), [])
    assert shipper.sink.logs()[0].origin.duration_s is None


def test_after_an_outage_the_open_build_is_sent_whole(shipper, log):
    with shipper.following(log):
        append(log, ONE + HEAD)
        shipper.wait_for(HEAD)
        shipper.sink.down = True
        append(log, REST + THREE)
        wait_until(lambda: shipper.sink.failures > 3)
        shipper.sink.down = False
        shipper.wait_for(THREE)
    assert shipper.logs() == [ONE, TWO, THREE]


def test_no_position_is_saved_past_what_was_acknowledged(shipper, log):
    append(log, ONE + TWO)
    shipper.sink.down = True
    with pytest.raises(UnavailableError), shipper.following(log):
        wait_until(lambda: shipper.sink.failures)
    shipper.sink.down = False
    with shipper.following(log):
        pass
    assert shipper.logs() == [ONE, TWO]


def test_a_pipes_writer_does_not_wait_for_an_outage(shipper, log):
    os.mkfifo(log)
    logs = [crater_log(f"crate-{number}") for number in range(300)]
    shipper.sink.down = True
    with shipper.following(log):
        with log.open("wb", buffering=0) as pipe:
            pipe.write(b"".join(logs))
            shipper.sink.down = False
        wait_until(lambda: len(shipper.logs()) == len(logs))
    assert shipper.logs() == logs
    assert not shipper.positions.exists()


def test_an_outage_that_outlasts_a_pipe_is_an_error(shipper, log):
    os.mkfifo(log)
    threading.Thread(target=log.write_bytes, args=[ONE]).start()
    shipper.sink.down = True
    with pytest.raises(UnavailableError):
        shipper.run(log)


def test_what_cannot_be_followed_is_named_and_the_rest_goes_on(shipper, log, tmp_path):
    (tmp_path / "packed").write_bytes(gzip.compress(ONE))
    append(log, ONE)
    with shipper.following(tmp_path / "packed", tmp_path / "no/such.log", log):
        pass
    assert shipper.logs() == [ONE]
    assert shipper.problems == [
        f"{tmp_path}/no/such.log: No such file or directory",
        f"{tmp_path}/packed: it is compressed or an archive; ship it without --follow",
    ]
    with pytest.raises(UsageError, match="not URLs"):
        shipper.run("http://reports.example/pr-1/")


def test_damaged_positions_are_refused_and_unwritable_ones_stop_nothing(shipper, log):
    append(log, ONE)
    shipper.positions.write_text("{")
    with pytest.raises(InputError, match="delete it to send every file from its start"):
        shipper.run(log)
    shipper.positions = log.parent / "no/such/folder.json"
    with shipper.following(log):
        pass
    assert shipper.logs() == [ONE]
