"""The samples of what each version of a format stores. They are never written again."""

import json
from pathlib import Path

FORMATS = Path(__file__).parents[1] / "formats"


def frozen(version, name, prefix):
    sample = FORMATS / f"v{version}/opensearch" / name
    return sample.read_bytes().replace(b"PREFIX", prefix.encode())


def restore(version, prefix, call):
    """Puts a sample's template, indexes and documents into OpenSearch."""
    definitions = json.loads(frozen(version, "definitions.json", prefix))
    call("PUT", f"/_index_template/{prefix}-builds", definitions["template"])
    for name, definition in definitions["indexes"].items():
        call("PUT", f"/{name}", definition)
    documents = frozen(version, "bulk.ndjson", prefix)
    assert not call("POST", "/_bulk", documents, params={"refresh": "true"})["errors"]
