"""The embedded store: one SQLite file with an FTS5 index and each log in zstd."""
