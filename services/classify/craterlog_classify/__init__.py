"""Builds to causes: rules, evidence and fingerprints."""
