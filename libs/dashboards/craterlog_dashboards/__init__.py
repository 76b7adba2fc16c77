"""Saved objects for OpenSearch Dashboards, and links into it."""
