"""What runs: the node with its background work, and the command line."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .local import open_node as open_node


def __getattr__(name: str) -> Any:
    """A client command starts several times sooner for not loading the server."""
    if name != "open_node":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .local import open_node

    return open_node
