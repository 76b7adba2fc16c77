"""Kafka for every service: connecting, topics, the producer and the consuming loop."""
