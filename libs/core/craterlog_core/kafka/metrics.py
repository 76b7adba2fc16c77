"""What every service that reads Kafka reports."""

from prometheus_client import Counter, Gauge, Histogram

CONSUMED = Counter("craterlog_records_consumed", "Records read.", ["service"])
PRODUCED = Counter("craterlog_records_produced", "Records written and acknowledged.", ["service"])
DEAD_LETTERS = Counter("craterlog_dead_letters", "Records set aside as dead letters.", ["service"])
EXPIRED = Counter(
    "craterlog_records_expired", "Records that Kafka deleted while still needed.", ["service"]
)
RECONNECTS = Counter(
    "craterlog_kafka_reconnects", "Times the service went back to its checkpoint.", ["service"]
)
LAG = Gauge(
    "craterlog_consumer_lag_records",
    "Records not yet processed, in the partitions that this replica owns.",
    ["service", "topic", "partition"],
)
BATCH_SECONDS = Histogram(
    "craterlog_batch_seconds", "From reading a batch until its output is safe.", ["service"]
)
