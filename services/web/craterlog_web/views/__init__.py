"""What each page shows, as a value. The same value is rendered as HTML and encoded as JSON."""
