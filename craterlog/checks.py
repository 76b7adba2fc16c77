"""What `craterlog status` asks of Kafka, the store and the alerts, and what it makes of it."""

import shutil
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from msgspec import Struct, structs
from rich.filesize import decimal

from craterlog_alert.status import AlertStatus, alert_status
from craterlog_core.errors import CraterlogError, UsageError
from craterlog_store.conditions import EVERYTHING
from craterlog_store.opening import is_url, open_store
from craterlog_triage.wording import count, some_of

if TYPE_CHECKING:
    from craterlog_core.kafka.progress import Layout, Progress
    from craterlog_store.opensearch.health import Health

State = Literal["ok", "warning", "failing", "skipped"]

SERVICES = ("ingest", "classify", "index")
OVERDUE_MINUTES = 5
UNDELIVERED_MINUTES = 10
ALERT_SILENT_MINUTES = 2
# Where OpenSearch, unless told otherwise, stops placing shards. At 5% it stops writing.
LOW_DISK_SHARE = 0.15


class Check(Struct, frozen=True):
    check: str
    state: State
    summary: str
    advice: str | None = None
    facts: dict[str, Any] = {}


def check_kafka(servers: str | None, prefix: str, now: datetime) -> Iterator[Check]:
    """The brokers, the topics, each service and the dead letters: always these, in this order."""
    behind_topics = (*SERVICES, "dead-letters")
    if not servers:
        yield from _skipped("no --kafka was given", "kafka", "topics", *behind_topics)
        return

    from craterlog_core.kafka.cluster import Cluster
    from craterlog_core.kafka.dead_letters import count_waiting
    from craterlog_core.kafka.progress import read_layout, read_progress

    cluster = Cluster(servers, prefix)
    try:
        layout = read_layout(cluster)
    except UsageError:
        raise
    except CraterlogError as error:
        advice = "Check the brokers, --kafka and the CRATERLOG_KAFKA_ variables."
        yield Check("kafka", "failing", str(error), advice)
        yield from _skipped("needs Kafka", "topics", *behind_topics)
        return
    summary = f"{count(layout.brokers, 'broker')} at {','.join(cluster.servers)}"
    yield Check("kafka", "ok", summary, facts={"brokers": layout.brokers})
    yield (topics := judge_topics(layout))
    if topics.state == "failing":
        yield from _skipped("needs the topics", *behind_topics)
        return

    def service(name: str) -> Check:
        due = now - timedelta(minutes=OVERDUE_MINUTES)
        return judge_service(name, read_progress(cluster, name, due))

    advice = "Check the brokers, and that this user may describe our topics and groups."
    for name in SERVICES:
        yield _attempt(name, advice, partial(service, name))
    yield _attempt("dead-letters", advice, lambda: judge_dead_letters(count_waiting(cluster)))


def check_store(location: str, prefix: str, now: datetime) -> Iterator[Check]:
    """The store, then the alerts that live in it."""

    def builds() -> Check:
        if not is_url(location):
            return _check_file(Path(location))
        from craterlog_store.opensearch.health import check_health

        return judge_opensearch(check_health(location, prefix))

    def alerts() -> Check:
        with open_store(location, prefix) as store:
            return judge_alerts(alert_status(store.documents), now)

    advice = "Check --store, or make the store with `craterlog setup`."
    if is_url(location):
        advice = "Check the cluster, --store and the CRATERLOG_OPENSEARCH_ variables."
    yield (found := _attempt("store", advice, builds))
    if found.state == "failing":
        yield from _skipped("needs the store", "alerts")
    else:
        yield _attempt("alerts", advice, alerts)


def judge_topics(layout: "Layout") -> Check:
    found = partial(Check, "topics", facts=structs.asdict(layout))
    if layout.missing:
        advice = "Check --prefix, then run `craterlog setup`. If they exist, check the ACLs."
        return found("failing", f"missing: {', '.join(layout.missing)}", advice)
    if layout.leaderless:
        advice = "Bring back the brokers that hold them."
        return found("failing", f"no leader for {_first(layout.leaderless)}", advice)
    if layout.under_replicated:
        advice = "A broker is down or behind. Bring it back before another fails."
        return found("warning", f"copies of {_first(layout.under_replicated)} lag", advice)
    topics, most = len(layout.partitions), max(layout.partitions.values())
    return found("ok", f"{count(topics, 'topic')} of up to {count(most, 'partition')}")


def judge_service(name: str, progress: "Progress") -> Check:
    found = partial(Check, name, facts=structs.asdict(progress))
    lag = f"{count(progress.lag_records, 'record')} behind"
    if not progress.replicas:
        advice = f"Start `craterlog run {name}`. If it is running, its log says what it waits for."
        return found("failing", f"not running, {lag}", advice)
    summary = f"{count(progress.replicas, 'replica')}, {lag}"
    if progress.overdue_records:
        summary += f", {progress.overdue_records:,} for over {OVERDUE_MINUTES} minutes"
        advice = "If its /readyz names no cause and the lag grows, add replicas."
        return found("warning", summary, advice)
    return found("ok", summary)


def judge_dead_letters(waiting: int) -> Check:
    found = partial(Check, "dead-letters", facts={"waiting": waiting})
    if not waiting:
        return found("ok", "none")
    advice = "See why with `craterlog dead-letters`, then --replay or --dismiss them."
    return found("warning", f"{count(waiting, 'record')} set aside", advice)


def judge_opensearch(health: "Health") -> Check:
    found = partial(Check, "store", facts=structs.asdict(health))
    if health.problems:
        return found("failing", "; ".join(health.problems), "The runbook has the steps for each.")
    what = f"OpenSearch {health.version}, {count(health.nodes, 'node')}, {health.status}"
    check = _judge_space(what, structs.asdict(health))
    if check.state == "ok" and health.status == "yellow":
        advice = "Some indexes have no second copy. Check that every node is up."
        return found("warning", check.summary, advice)
    return check


def judge_alerts(status: AlertStatus, now: datetime) -> Check:
    found = partial(Check, "alerts", facts=structs.asdict(status))
    start = "Start `craterlog run alert`. If it is running, its log says what it waits for."
    if status.last_run_at is None:
        return found("warning", "the service has never run on this store", start)
    if now - status.last_run_at > timedelta(minutes=ALERT_SILENT_MINUTES):
        return found("failing", f"last ran at {status.last_run_at:%Y-%m-%d %H:%M} UTC", start)
    incidents = count(status.open_incidents, "open incident")
    summary = f"{incidents}, {count(status.undelivered_messages, 'message')} to deliver"
    summary += "".join(f"; {name}: {error}" for name, error in status.failing_receivers.items())
    mend = "Mend the receiver, and try it with `craterlog alerts test`."
    if now - (status.oldest_undelivered_at or now) > timedelta(minutes=UNDELIVERED_MINUTES):
        return found("failing", summary, mend)
    if status.failing_receivers:
        return found("warning", summary, mend)
    # An incident is the fleet's trouble, and shows that alerting works.
    return found("ok", summary, "`craterlog alerts` lists them." if status.open_incidents else None)


def _check_file(path: Path) -> Check:
    with open_store(path) as store:
        builds = store.count(EVERYTHING)
    disk = shutil.disk_usage(path)
    facts = {"builds": builds, "size_bytes": path.stat().st_size}
    facts |= {"disk_free_bytes": disk.free, "disk_total_bytes": disk.used + disk.free}
    return _judge_space(str(path), facts)


def _judge_space(what: str, facts: dict[str, Any]) -> Check:
    summary = f"{what}: {count(facts['builds'], 'build')} in {decimal(facts['size_bytes'])}"
    summary += f", {decimal(facts['disk_free_bytes'])} free"
    if facts["disk_free_bytes"] < LOW_DISK_SHARE * facts["disk_total_bytes"]:
        advice = f"Under {LOW_DISK_SHARE:.0%} of the disk is free. Add space, or `craterlog prune`."
        return Check("store", "warning", summary, advice, facts)
    return Check("store", "ok", summary, facts=facts)


def _attempt(name: str, advice: str, ask: Callable[[], Check]) -> Check:
    """A server's failure is a finding. A wrong call is still an error."""
    try:
        return ask()
    except UsageError:
        raise
    except CraterlogError as error:
        return Check(name, "failing", str(error), advice)


def _skipped(reason: str, *names: str) -> list[Check]:
    return [Check(name, "skipped", reason) for name in names]


def _first(names: list[str]) -> str:
    return some_of(names[:3], len(names))
