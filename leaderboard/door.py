"""Keeps the process's connections, on both ports, within its file descriptors."""

import asyncio
import resource

# For Postgres, forwarding, webhooks and files.
RESERVED_DESCRIPTORS = 512


class Door:
    """When it is full, whoever has waited longest without showing a key makes way."""

    def __init__(self) -> None:
        self._inside: set[asyncio.Transport] = set()
        self._strangers: dict[asyncio.Transport, None] = {}

    def most(self) -> int:
        descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        return max(descriptors - RESERVED_DESCRIPTORS, descriptors // 2)

    def enter(self, transport: asyncio.Transport) -> bool:
        """False if the connection should be told that there is no room. `leave` follows either way."""
        self._inside.add(transport)
        if len(self._inside) > self.most():
            if not self._strangers:
                return False
            oldest = next(iter(self._strangers))
            self.leave(oldest)
            oldest.abort()
        self._strangers[transport] = None
        return True

    def open_transports(self) -> list[asyncio.Transport]:
        return [transport for transport in self._inside if not transport.is_closing()]

    def recognise(self, transport: asyncio.Transport) -> None:
        self._strangers.pop(transport, None)

    def leave(self, transport: asyncio.Transport) -> None:
        self._inside.discard(transport)
        self._strangers.pop(transport, None)


DOOR = Door()
