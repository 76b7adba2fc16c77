"""Whether a deployment is well: what to ask each server, and how to judge the answers."""
