from functools import partial

import pytest

from tests.support.alerts import Scene


@pytest.fixture
def watch(sqlite_store, tmp_path):
    """Makes a Scene from the text of a rule file."""
    return partial(Scene, sqlite_store, tmp_path)


@pytest.fixture
def scene(watch):
    """The built-in rules over an empty store."""
    return watch()
