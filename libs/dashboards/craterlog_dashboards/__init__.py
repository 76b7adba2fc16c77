"""Saved objects for OpenSearch Dashboards, and links into it."""

# Of `install` and of links alike. Given none, Dashboards picks whichever the reader used last.
DEFAULT_TENANT = "global"
