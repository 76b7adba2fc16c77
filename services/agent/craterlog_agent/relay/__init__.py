"""The relay between a crater agent and its server, and the spool behind it."""
