import pytest

from craterlog_store.opening import open_store


@pytest.fixture
def cluster_store(opensearch, prefix):
    with open_store(opensearch, prefix, create=True) as store:
        yield store
