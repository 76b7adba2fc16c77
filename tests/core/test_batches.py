from craterlog_core.batches import batches


def test_a_batch_ends_at_either_limit_and_a_large_item_goes_alone():
    found = batches(
        ["aa", "bbb", "c", "dddddddd", "e", "f", "g", "h"], len, max_bytes=5, max_items=3
    )
    assert list(found) == [["aa", "bbb"], ["c"], ["dddddddd"], ["e", "f", "g"], ["h"]]
