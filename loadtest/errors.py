class Failed(Exception):
    """A server refused, lost or miscounted something, so the scenario has no figure."""


class Skipped(Exception):
    """The scenario cannot run here. The message says what it needs."""
