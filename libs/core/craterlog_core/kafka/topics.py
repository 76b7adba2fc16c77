"""Creating the topics, and checking that they exist."""

from collections.abc import Iterable

from kafka import errors

from craterlog_core.errors import UnavailableError, UsageError
from craterlog_core.kafka.cluster import Cluster, count_brokers
from craterlog_core.kafka.topic_settings import wanted_settings

DEAD_LETTER_RETENTION_DAYS = 30


def create_topics(
    cluster: Cluster,
    *,
    partitions: int = 6,
    replicas: int | None = None,
    retention_days: int = 7,
) -> list[str]:
    """Creates the missing topics and names them. Those that exist stay as they are.

    Unless `replicas` is given there are three, or as many as there are brokers.
    """
    with cluster.admin() as admin:
        existing = set(admin.list_topics())
        missing = [topic for topic in cluster.topics if topic not in existing]
        if not missing:
            return []
        brokers = count_brokers(admin)
        replicas = replicas or min(brokers, 3)
        if replicas > brokers:
            raise UsageError(f"{replicas} replicas need as many brokers; {cluster} has {brokers}")

        def layout(partitions: int, days: int) -> dict[str, object]:
            return {
                "num_partitions": partitions,
                "replication_factor": replicas,
                "configs": wanted_settings(cluster, replicas=replicas, retention_days=days),
            }

        layouts = {topic: layout(partitions, retention_days) for topic in cluster.topics}
        layouts[cluster.topics.dead_letters] = layout(
            1, max(retention_days, DEAD_LETTER_RETENTION_DAYS)
        )
        answer = admin.create_topics({name: layouts[name] for name in missing}, raise_errors=False)
        for topic in answer["topics"]:
            error = errors.for_code(topic["error_code"])
            if error not in (errors.NoError, errors.TopicAlreadyExistsError):
                raise error(f"{topic['name']}: {topic['error_message']}")
        admin.wait_for_topics(missing, timeout_ms=60_000)
        return missing


def missing_topics(cluster: Cluster, topics: Iterable[str] | None = None) -> list[str]:
    """Those of the topics, by default all of ours, that do not exist or are hidden from us."""
    with cluster.admin() as admin:
        existing = set(admin.list_topics())
    return [topic for topic in topics or cluster.topics if topic not in existing]


def require_topics(cluster: Cluster, topics: Iterable[str]) -> None:
    if missing := missing_topics(cluster, topics):
        raise UnavailableError(
            f"{cluster} has no topic {missing[0]} that we may see; run `craterlog setup`"
        )
