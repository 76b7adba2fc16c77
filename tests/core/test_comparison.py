import pytest

from craterlog_core.comparison import compare_results


@pytest.mark.parametrize(
    ("start", "end", "comparison"),
    [
        ("test-pass", "test-pass", "test-pass"),
        ("build-fail:unknown", "build-fail:ice", "regressed"),
        ("build-fail:ice", "build-fail:ice", "build-fail"),
        ("build-fail:oom", "build-fail:compiler-error(E0308)", "build-fail"),
        ("test-pass", "build-fail:depends-on(reg/grit/1.0.0)", "regressed"),
        ("test-fail:unknown", "build-fail:no-space", "spurious-regressed"),
        ("test-skipped", "build-fail", "regressed"),
        ("test-fail:timeout", "test-pass", "spurious-fixed"),
        ("build-fail:unknown", "test-fail:unknown", "fixed"),
        ("broken:yanked", "skipped", "skipped"),
        ("prepare-fail:docker", "broken:yanked", "broken"),
        ("error", "prepare-fail:unknown", "prepare-fail"),
        ("test-pass", "error", "error"),
        ("test-pass", "something-newer", "unknown"),
        ("test-pass", None, "unknown"),
    ],
)
def test_craters_comparison_follows_from_its_results(start, end, comparison):
    assert compare_results(start, end) == comparison
