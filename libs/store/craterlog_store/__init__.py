"""One interface and one query language, on SQLite and OpenSearch."""
