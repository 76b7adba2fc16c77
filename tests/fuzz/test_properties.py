from hypothesis import given, settings
from hypothesis import strategies as st

from tests.fuzz.targets import check_log, check_query
from tests.support.classify import pasted_cases, provoked_cases

LINES = sorted({
    line for case in (pasted_cases() | provoked_cases()).values() for line in case.log.split(b"\n")
})  # fmt: skip
QUERY_PARTS = [
    *'()"-*:<>=. ',
    "OR",
    "cause:",
    "duration_s:",
    "received_at:",
    "2026-03",
    "1e999",
    "ice",
]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(LINES) | st.binary(max_size=12), max_size=30))
def test_any_mixture_of_log_lines_gives_a_sound_build(lines):
    check_log(b"\n".join(lines))


@settings(max_examples=200)
@given(st.lists(st.sampled_from(QUERY_PARTS) | st.text(max_size=3), max_size=12))
def test_any_query_is_parsed_or_refused(parts):
    check_query("".join(parts).encode())
