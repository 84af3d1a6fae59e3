"""Measures the server beside Redis, Valkey and Webdis. `python -m loadtest --help` has the options."""
