"""Chunks to builds: grouping, identity and the facts that a log states."""
