"""What every store does with marks, incidents and other small values."""

from concurrent.futures import ThreadPoolExecutor

from craterlog_store.opening import open_store


def test_values_come_back_at_once_and_by_key(store, store_address):
    assert (store.documents.get("mark", "a"), list(store.documents.scan("mark"))) == (None, [])
    values = {
        "b": {"nested": [1, 2.5, None, True], "": "🦀\0", "a.b": 2**63},
        "a": "text",
        "": None,
        "../_search?x=1#": [],
        "é" * 20_000: 0,
    }
    for key, value in values.items():
        store.documents.put("mark", key, "replaced")
        store.documents.put("mark", key, value)
    store.documents.put("mar", "ka", "of another kind")

    with open_store(*store_address) as other:
        assert [(d.key, d.value) for d in other.documents.scan("mark")] == sorted(values.items())
        assert {key: other.documents.get("mark", key).value for key in values} == values


def test_a_swap_or_delete_needs_the_current_version(store):
    documents = store.documents
    assert not documents.delete("incident", "a")
    first = documents.swap("incident", "a", 1, None)
    assert documents.swap("incident", "a", 2, None) is None
    second = documents.swap("incident", "a", 3, first)
    assert documents.swap("incident", "a", 4, first) is None
    assert not documents.delete("incident", "a", first)
    assert (
        list(documents.scan("incident")) == [documents.get("incident", "a")] == [("a", 3, second)]
    )

    assert documents.delete("incident", "a", second)
    assert list(documents.scan("incident")) == []
    assert documents.swap("incident", "a", 5, second) is None
    assert documents.swap("incident", "a", 6, None) not in (None, first, second)
    assert documents.delete("incident", "a")
    assert documents.get("incident", "a") is None


def test_racing_writers_lose_no_update(store, store_address):
    def add_five(_):
        with open_store(*store_address) as own:
            added = 0
            while added < 5:
                _, value, version = own.documents.get("counter", "n") or ("n", 0, None)
                added += own.documents.swap("counter", "n", value + 1, version) is not None

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(add_five, range(4)))
    assert store.documents.get("counter", "n").value == 20
