"""The Redis front: a table of commands, each a thin call into the engine."""
