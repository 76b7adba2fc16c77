"""One pass over a run's builds that gives each crate its verdict."""

from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

from craterlog_core.records import Build
from craterlog_store.conditions import Query, all_of, where
from craterlog_store.interface import Store
from craterlog_triage.experiments import Experiment, find_runs, in_experiments
from craterlog_triage.model import CrateName
from craterlog_triage.verdicts import Judgement, Result, compare, comparison_of, merge

Row = tuple[Any, ...]
# A row starts with what is a build's own, and goes on with its Result.
_CRATE_ID, _ID, _HOST, _LOG_BYTES, _RESULT = range(5)
_DETAILS = ("failed_tests", "lints", "filesystem", "subject")
_FIELDS = ["crate_id", "id", "host", "log_bytes"] + [
    f"details.{name}" if name in _DETAILS else name for name in Result._fields
]
_result_of = itemgetter(slice(_RESULT, None))
_log_bytes_of = itemgetter(_LOG_BYTES)


class JudgedCrate(NamedTuple):
    crate_id: str | None
    judgement: Judgement
    comparison: str | None
    rows: list[Row]

    @property
    def name(self) -> CrateName:
        if self.crate_id is None:
            return CrateName(None, None)
        kind, _, name = self.crate_id.partition("/")
        if kind != "reg":
            return CrateName(name, None)
        name, _, version = name.partition("/")
        return CrateName(name, version)

    @property
    def experiments(self) -> set[str | None]:
        return {Result._make(_result_of(row)).experiment for row in self.rows}

    @property
    def lacks_a_log(self) -> bool:
        """Whether one of its builds is known only from crater's list of results."""
        return 0 in map(_log_bytes_of, self.rows)

    def build_id(self, result: Result | None) -> str | None:
        return self._column(result, _ID)

    def host(self, result: Result | None) -> str | None:
        return self._column(result, _HOST)

    def _column(self, result: Result | None, column: int) -> str | None:
        for row in self.rows:
            if row[_RESULT:] == result:
                value: str | None = row[column]
                return value
        return None


def judge_crates(
    store: Store, runs: Sequence[Experiment], within: Query | None = None
) -> Iterator[JudgedCrate]:
    """Every crate of a run and its re-runs, by crate id, in bounded memory.

    A build that names no crate counts as a crate of its own. So does one that has neither
    experiment nor side, since nothing says what it should be compared with.
    """
    query = in_experiments([run.name for run in runs])
    # Most crates end just as some other crate did.
    judge = lru_cache(maxsize=4096)(partial(_judge, runs))
    loose = runs[0].name is None
    builds = store.rows(query if within is None else all_of(query, within), _FIELDS)
    for crate_id, adjacent in groupby(builds, itemgetter(_CRATE_ID)):
        if crate_id is None:
            yield from (JudgedCrate(None, *judge(_result_of(row)), [row]) for row in adjacent)
            continue
        rows = list(adjacent)
        if loose and not all(Result._make(_result_of(row)).side for row in rows):
            yield from (JudgedCrate(crate_id, *judge(_result_of(row)), [row]) for row in rows)
        else:
            judgement, comparison = judge(*map(_result_of, rows))
            yield JudgedCrate(crate_id, judgement, comparison, rows)


def _judge(runs: Sequence[Experiment], *values: Row) -> tuple[Judgement, str | None]:
    results = list(map(Result._make, values))
    if len(runs) == 1:
        judgement = _judge_run(runs[0], results)
    else:
        by_run = ((run, [one for one in results if one.experiment == run.name]) for run in runs)
        judgement = merge([_judge_run(run, own) for run, own in by_run if own])
    return judgement, comparison_of(judgement.start, judgement.end)


def _judge_run(run: Experiment, results: list[Result]) -> Judgement:
    sides: dict[str | None, Result] = {}
    for result in results:
        side = result.side or run.side_of(result.toolchain)
        # Logs filed under one experiment by hand can crowd a side. A failure must not get lost.
        if side not in sides or _weight(result) > _weight(sides[side]):
            sides[side] = result
    start, end, unplaced = sides.get("start"), sides.get("end"), sides.get(None)
    if unplaced is None or (start and end):
        return compare(start, end)
    shown = max(sides.values(), key=_weight)
    judgement = compare(shown, None) if shown is start else compare(None, shown)
    return judgement._replace(gap="side-unknown") if judgement.gap == "missing" else judgement


def _weight(result: Result) -> tuple[bool, str, str]:
    return result.failed, result.fingerprint or "", result.toolchain or ""


def judge_build(store: Store, build: Build) -> JudgedCrate:
    """The crate of one build, judged within that build's experiment. A held one stands alone."""
    runs = find_runs(store, [build.experiment])
    if build.held:
        [row] = store.rows(where(id=build.id), _FIELDS)
        return JudgedCrate(build.crate_id, *_judge(runs, _result_of(row)), [row])
    within = where(crate_id=build.crate_id) if build.crate_id else where(id=build.id)
    crates = judge_crates(store, runs, within)
    return next(crate for crate in crates if any(row[_ID] == build.id for row in crate.rows))
