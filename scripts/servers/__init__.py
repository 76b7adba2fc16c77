"""Real Kafka and OpenSearch on loopback, for tests and trials, without Docker."""
