"""Webhooks: a game's events, signed and sent to its URLs through the durable queue."""
