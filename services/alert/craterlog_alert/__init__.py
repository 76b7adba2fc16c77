"""Rules over the store, incidents, and their delivery to webhooks."""
