"""Breaks a cluster on purpose while clients use it, and checks every promise against what they were told."""
