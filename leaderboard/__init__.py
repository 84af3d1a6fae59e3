"""A leaderboard server with exact ranks and every write durable in Postgres, and its Python clients."""

from .client.clients import AsyncClient, Client

__all__ = ["AsyncClient", "Client"]
