"""Keeps the process's connections, on both ports, within its file descriptors."""

import asyncio
import resource
import socket
from contextlib import suppress

# For Postgres, forwarding, webhooks and files.
RESERVED_DESCRIPTORS = 512


class Handshake:
    """Stands for a TLS connection that has no transport yet."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection

    def abort(self) -> None:
        with suppress(OSError):
            self._connection.shutdown(socket.SHUT_RDWR)  # the loop sees the end, and closes it


Guest = asyncio.Transport | Handshake


class Door:
    """When it is full, whoever has waited longest without showing a key makes way."""

    def __init__(self) -> None:
        self._inside: set[Guest] = set()
        self._strangers: dict[Guest, None] = {}

    def most(self) -> int:
        descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        return max(descriptors - RESERVED_DESCRIPTORS, descriptors // 2)

    def enter(self, guest: Guest) -> bool:
        """False if the connection should be told that there is no room. `leave` follows either way."""
        self._inside.add(guest)
        if len(self._inside) > self.most():
            if not self._strangers:
                return False
            oldest = next(iter(self._strangers))
            self.leave(oldest)
            oldest.abort()
        self._strangers[guest] = None
        return True

    def open_transports(self) -> list[asyncio.Transport]:
        return [guest for guest in self._inside if not (isinstance(guest, Handshake) or guest.is_closing())]

    def recognise(self, guest: Guest) -> None:
        self._strangers.pop(guest, None)

    def leave(self, guest: Guest) -> None:
        self._inside.discard(guest)
        self._strangers.pop(guest, None)


DOOR = Door()
