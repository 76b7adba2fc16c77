"""Shell commands that repeat a failure from its log. Nothing here runs them."""
