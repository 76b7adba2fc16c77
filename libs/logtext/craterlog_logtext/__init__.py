"""Crater's text: decoding, framing, identity, and where builds begin and end."""
