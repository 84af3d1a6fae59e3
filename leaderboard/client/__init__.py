"""The Python clients. Nothing here imports the server."""
