"""Fuzzes the log parser or the query parser with atheris, which must be installed.

    python -m tests.fuzz.run log|query [libFuzzer's options, such as -max_total_time=600]

An input that raises, or that takes over five seconds, is saved in the current folder.
"""

import sys
import tempfile
from pathlib import Path

import atheris

PACKAGES = ["craterlog_classify", "craterlog_ingest", "craterlog_logtext", "craterlog_store"]
QUERIES = [
    'cause:ice OR (-"no space left" crate:serde*)',
    "duration_s:>=1.5 received_at:2026-03-01..2026-03-02 live:true dependency:kit@1.0",
    'error_codes:E0308 title:"mismatched types" *',
]


def main():
    with atheris.instrument_imports(include=PACKAGES):
        from tests.fuzz import targets
        from tests.support.classify import pasted_cases, provoked_cases

    if sys.argv[1:2] == ["log"]:
        check = targets.check_log
        seeds = [case.log for case in (pasted_cases() | provoked_cases()).values()]
    elif sys.argv[1:2] == ["query"]:
        check, seeds = targets.check_query, [query.encode() for query in QUERIES]
    else:
        sys.exit(__doc__)
    corpus = Path(tempfile.mkdtemp(prefix="craterlog-fuzz-"))
    for number, seed in enumerate(seeds):
        (corpus / str(number)).write_bytes(seed)
    atheris.Setup([sys.argv[0], "-timeout=5", "-max_len=8192", *sys.argv[2:], str(corpus)], check)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
