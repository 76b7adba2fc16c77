"""Crater's own comparison of a crate's two results, which only its reports state."""

_SPURIOUS = ("oom", "no-space", "timeout", "network-access", "docker", "compiler-diagnostic-change")
_HOW_FAR = {"build-fail": 0, "test-fail": 1, "test-skipped": 2, "test-pass": 2}


def compare_results(start: str | None, end: str | None) -> str:
    """Of two result strings, such as `test-pass` and `build-fail:oom`."""
    if start is None or end is None:
        return "unknown"
    start_kind, _, start_reason = start.partition(":")
    end_kind, _, end_reason = end.partition(":")
    if start_kind == "build-fail" and start_reason != "ice" and end == "build-fail:ice":
        return "regressed"
    if start_kind in _HOW_FAR and end_kind in _HOW_FAR:
        if _HOW_FAR[start_kind] < _HOW_FAR[end_kind]:
            return "spurious-fixed" if start_reason in _SPURIOUS else "fixed"
        if _HOW_FAR[start_kind] > _HOW_FAR[end_kind]:
            return "spurious-regressed" if end_reason in _SPURIOUS else "regressed"
        return start_kind
    kinds = ("skipped", "broken", "prepare-fail", "error")
    return next((kind for kind in kinds if kind in (start_kind, end_kind)), "unknown")
