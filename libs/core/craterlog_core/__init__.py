"""Records, Avro, the Kafka loop, settings, logging and metrics."""
