import random

import pytest

from craterlog_sources.compression import DamagedError
from craterlog_sources.download import TRIES, download, new_client
from tests.support.reports import FileServer

DATA = random.Random(1).randbytes(600_000)


def cut_after(size):
    return lambda body: body[:size]


@pytest.fixture
def site():
    with FileServer({"all": DATA}) as server, new_client() as client:
        server.blocks = lambda: download(client, f"{server.url}/all", keep=True)
        server.fetch = lambda: b"".join(server.blocks())
        yield server


def break_off(site):
    site.faults.extend([cut_after(400_000), *[503] * TRIES])
    with pytest.raises(
        DamagedError, match="answered 503 Service Unavailable; run the command again to resume"
    ):
        site.fetch()
    site.faults.clear()
    site.requests.clear()


@pytest.mark.parametrize("ranges", [True, False])
def test_a_broken_connection_is_taken_up_again(site, downloads, ranges):
    site.ranges = ranges
    site.faults.extend([503, cut_after(1000), 429, cut_after(300_000)])
    assert site.fetch() == DATA
    assert site.requests[-1] == ("all", "bytes=300998-" if ranges else "bytes=299999-")
    assert list(downloads.iterdir()) == []


def test_the_next_run_starts_from_what_the_last_one_saved(site, downloads):
    break_off(site)
    assert site.fetch() == DATA
    assert site.requests == [("all", "bytes=399999-")]
    assert list(downloads.iterdir()) == []


@pytest.mark.parametrize("newer", [DATA[::-1], b"shorter"], ids=["same size", "shorter"])
def test_a_file_that_changed_since_is_fetched_whole(site, newer):
    break_off(site)
    site.files["all"] = newer
    assert site.fetch() == newer


def test_a_file_that_changes_on_the_way_is_never_spliced(site):
    site.faults.append(cut_after(1000))
    blocks = site.blocks()
    next(blocks)
    site.files["all"] = DATA[::-1]
    with pytest.raises(DamagedError, match="changed on the server"):
        list(blocks)


def test_two_downloads_of_one_file_do_not_mix(site):
    first = site.blocks()
    start = next(first)
    assert site.fetch() == DATA
    assert start + b"".join(first) == DATA


def test_a_download_needs_no_disk(site, downloads):
    downloads.parents[1].touch()
    site.faults.append(cut_after(1000))
    assert site.fetch() == DATA
