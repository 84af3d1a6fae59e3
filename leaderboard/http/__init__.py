"""The HTTP front: parse a request, call the engine, render the answer."""
