"""The alert service's Prometheus metrics."""

from prometheus_client import Counter, Gauge, Histogram

ATTEMPTS = Counter(
    "craterlog_alert_delivery_attempts", "Requests to receivers.", ["receiver", "result"]
)
DROPPED = Counter("craterlog_alert_messages_dropped", "Messages given up on.", ["receiver"])
UNDELIVERED = Gauge("craterlog_alert_undelivered_messages", "Messages in the outbox.", ["receiver"])
OLDEST_UNDELIVERED = Gauge(
    "craterlog_alert_oldest_undelivered_seconds",
    "The age of the oldest message in the outbox, or 0.",
    ["receiver"],
)
OPEN_INCIDENTS = Gauge("craterlog_alert_open_incidents", "Incidents not yet resolved.", ["rule"])
RULE_ERRORS = Counter("craterlog_alert_rule_errors", "Queries that the store refused.", ["rule"])
ROUND_SECONDS = Histogram("craterlog_alert_round_seconds", "The time to check every rule once.")
