"""Finished logs: files, archives, reports and crater's database."""
