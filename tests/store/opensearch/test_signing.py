"""SigV4, through a proxy that checks each signature before a real OpenSearch."""

import sys

import pytest

from craterlog_core.errors import StoreError, UnavailableError, UsageError
from craterlog_store.conditions import EVERYTHING, where
from craterlog_store.opening import open_store
from craterlog_store.opensearch.health import check_health
from tests.support.aws import REGION, signed_domain
from tests.support.logs import make_classified
from tests.support.stores import stored


@pytest.fixture(autouse=True)
def region(aws, monkeypatch):
    monkeypatch.setenv("CRATERLOG_OPENSEARCH_AWS_REGION", REGION)


def test_every_kind_of_request_is_signed(opensearch, prefix, monkeypatch):
    with signed_domain(opensearch) as url:
        with open_store(url, prefix, create=True) as store:
            builds = stored(store, [make_classified(title="é 🦀")])
            store.documents.put("mark", "a", 1)
            assert list(store.scan(EVERYTHING)) == builds
            assert check_health(url, prefix).builds == 1
            assert store.delete(where(experiment=builds[0].build.experiment)) == 1

        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "another-made-up-secret")
        with pytest.raises(StoreError, match="answered 403: check the AWS credentials"):
            open_store(url, prefix)


def test_what_signing_lacks_is_named(closed_port, monkeypatch):
    with pytest.raises(UsageError, match="not both"):
        open_store(f"http://me:secret@{closed_port}")
    monkeypatch.setattr("botocore.session.Session.get_credentials", lambda _: None)
    with pytest.raises(UnavailableError, match="AWS gave no credentials"):
        open_store(f"http://{closed_port}")
    monkeypatch.setitem(sys.modules, "botocore.exceptions", None)
    with pytest.raises(UsageError, match="needs the extra `aws`"):
        open_store(f"http://{closed_port}")
