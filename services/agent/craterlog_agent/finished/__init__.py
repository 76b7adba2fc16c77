"""Finished runs as sources: reports, URLs and crater's own database."""
