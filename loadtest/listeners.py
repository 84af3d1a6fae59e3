"""`python -m loadtest.listeners`: how long a change at the top takes to reach every listener of a stream."""

import os
import resource
import selectors
import socket
import statistics
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import click

from .errors import Failed
from .ours import BOARD, Node

REST_SECONDS = 0.5
PATIENCE_SECONDS = 30.0


def _await_event(selector: selectors.BaseSelector, player: str) -> None:
    """Until every listener has the whole of an event that names this player."""
    name = f'"{player}"'.encode()
    waiting = dict.fromkeys(selector.get_map(), b"")
    while waiting:
        if not (ready := selector.select(PATIENCE_SECONDS)):
            raise Failed(f"{len(waiting)} listeners never saw the change.")
        for key, _ in ready:
            if not (chunk := os.read(key.fd, 65536)):
                raise Failed("The server closed a stream.")
            received = waiting[key.fd] = waiting.get(key.fd, name) + chunk
            if name in received and received.endswith(b"\n\n"):
                del waiting[key.fd]


@click.command()
@click.option("--listeners", default=5000, show_default=True)
@click.option("--changes", default=20, show_default=True)
def main(listeners: int, changes: int) -> None:
    """Each time runs from before the score is sent until the last listener has read the new top 100."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with ExitStack() as stack:
        node = Node(Path(stack.enter_context(tempfile.TemporaryDirectory())), stack)
        node.call("PUT")
        node.call("PUT", BOARD)
        scores = [{"player": f"player{number}", "score": -number} for number in range(10_000)]
        node.call("POST", "/scores", json={"board": "arena", "scores": scores})
        key = node.call("POST", "/keys", json={"scopes": ["read"]}).json()["key"]
        request = f"GET /v1/games/{node.game}{BOARD}/stream HTTP/1.1\r\nAuthorization: Bearer {key}\r\n\r\n".encode()
        selector, endpoint = stack.enter_context(selectors.DefaultSelector()), node.endpoint("http")
        for _ in range(listeners):
            connection = stack.enter_context(socket.create_connection((endpoint.host, endpoint.port)))
            connection.sendall(request)
            selector.register(connection, selectors.EVENT_READ)
        _await_event(selector, "player0")
        times = []
        for change in range(1, changes + 1):
            time.sleep(REST_SECONDS)
            started = time.perf_counter()
            node.call("POST", f"{BOARD}/scores", json={"player": f"leader{change}", "score": change})
            _await_event(selector, f"leader{change}")
            times.append(1000 * (time.perf_counter() - started))
    print(
        f"{listeners} listeners, {changes} changes: median {statistics.median(times):.0f} ms, most {max(times):.0f} ms"
    )


if __name__ == "__main__":
    main()
