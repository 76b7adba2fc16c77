"""Classified builds to the store."""
