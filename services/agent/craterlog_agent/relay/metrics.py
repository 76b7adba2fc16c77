"""What the relay counts."""

from typing import Literal, get_args

import structlog
from prometheus_client import Counter, Gauge, Histogram

DropReason = Literal[
    "spool-full", "spool-unwritable", "spool-damaged", "unparsed", "not-buffered", "rejected"
]

REQUESTS = Counter(
    "craterlog_relay_requests", "Requests answered by the crater server.", ["call", "status"]
)
FAILURES = Counter("craterlog_relay_failures", "Requests that the relay itself answered with 503.")
UPSTREAM_SECONDS = Histogram(
    "craterlog_relay_upstream_seconds", "How long the crater server took to answer."
)
SPOOLED = Counter("craterlog_relay_results_spooled", "Results taken into the spool.")
DELIVERED = Counter("craterlog_relay_results_delivered", "Results that the pipeline acknowledged.")
DROPPED = Counter(
    "craterlog_relay_results_dropped", "Results that went to crater but not to us.", ["reason"]
)
SPOOL_BYTES = Gauge("craterlog_relay_spool_bytes", "Disk space that waiting results take.")
SPOOL_LIMIT_BYTES = Gauge("craterlog_relay_spool_limit_bytes", "The cap on that space.")
SPOOL_RESULTS = Gauge("craterlog_relay_spool_results", "Results waiting for the pipeline.")
PIPELINE_UP = Gauge("craterlog_relay_pipeline_up", "0 after a delivery failed, until one succeeds.")

# A series that starts at zero lets `increase()` see the first drop.
for _reason in get_args(DropReason):
    DROPPED.labels(_reason)


def report_drop(reason: DropReason, **what: object) -> None:
    DROPPED.labels(reason).inc()
    structlog.get_logger().warning("dropped a result", reason=reason, **what)
