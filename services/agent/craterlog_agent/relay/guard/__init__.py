"""Keeps a sick machine from using up crater's queue."""
