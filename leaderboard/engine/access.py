"""Keys and what they may do. A game's keys live in its log, so each node's view knows them."""

import hashlib
import hmac
import re
import secrets
from contextlib import suppress
from dataclasses import dataclass

from leaderboard import limits
from leaderboard.changes import KeyRevoked, KeyState
from leaderboard.errors import Conflict, Forbidden, NotFound, Unauthorized, Unavailable
from leaderboard.model import Key, KeyRequest, Scope

from .committer import outcome_unknown
from .game import Game
from .games import Games
from .idempotency import Attempt
from .owner import Owner, Written

KNOWN_HEADERS = 10_000
KNOWN_HEADER_BYTES = 512

_GAME_KEY = re.compile(rb"lb_([0-9]{1,9})_([0-9a-f]{16})_[0-9a-f]{40}")


@dataclass(frozen=True, slots=True)
class Caller:
    """The holder of a game's key, or with no game, of the admin key."""

    game: Game | None
    scopes: tuple[Scope, ...]
    key_id: str = ""

    def is_revoked(self) -> bool:
        return self.game is not None and self.key_id not in self.game.replica.view.keys()  # noqa: SIM118

    def require(self, scope: Scope, game_name: str | None) -> None:
        """`game_name` is None for what belongs to the whole server."""
        if self.game is None:
            return
        if game_name is None and scope != "metrics":
            raise Forbidden("wrong_game", "Authorization: This needs the server's admin key.")
        if game_name is not None and game_name != self.game.name:
            raise Forbidden("wrong_game", "Authorization: This key belongs to another game.")
        if scope not in self.scopes and "admin" not in self.scopes:
            raise Forbidden("missing_scope", f"Authorization: This needs a key with the scope `{scope}`.")


ADMIN = Caller(None, ("admin",))


def key_in(authorization: bytes) -> bytes:
    scheme, _, key = authorization.partition(b" ")
    return key.strip() if scheme.lower() == b"bearer" else b""


def bad_key() -> Unauthorized:
    return Unauthorized("unauthorized", "Authorization: Send `Bearer KEY`, with a key that has not been revoked.")


class Access:
    def __init__(self, games: Games, admin_key: str | None) -> None:
        """With no admin key, everyone may do everything, unless they choose to show a game's key."""
        self.open_to_all = admin_key is None
        self._games = games
        self._admin_key = (admin_key or "").encode()
        # Working a key out costs a fifth of a read. Only headers with a valid key are kept.
        self._known: dict[bytes, tuple[Caller, int, int]] = {}

    def recognise_header(self, authorization: bytes) -> Caller | None:
        if known := self._known.get(authorization):
            caller, generation, changes = known
            game = caller.game
            if game is None or (
                generation == game.replica.generation and changes == game.replica.view.revocations and not game.closed
            ):
                return caller
        found = self.recognise(key_in(authorization))
        if len(self._known) >= KNOWN_HEADERS or known:
            self._known.clear()
        if found is not None and len(authorization) < KNOWN_HEADER_BYTES:
            self._known[authorization] = (
                found,
                *((found.game.replica.generation, found.game.replica.view.revocations) if found.game else (0, 0)),
            )
        return found

    def recognise(self, key: bytes) -> Caller | None:
        """The caller, if the views at hand know the key. Otherwise `identify` has the last word."""
        if self._admin_key and hmac.compare_digest(key, self._admin_key):
            return ADMIN
        if (parts := _GAME_KEY.fullmatch(key)) and (game := self._games.by_id.get(int(parts[1]))):
            state = game.replica.view.keys().get(parts[2].decode())
            if state is not None and hmac.compare_digest(state.digest, hashlib.sha256(key).digest()):
                return Caller(game, tuple(state.scopes), state.id)
        return ADMIN if self.open_to_all and parts is None else None

    async def identify(self, key: bytes) -> Caller:
        if self.recognise(key) is None and (parts := _GAME_KEY.fullmatch(key)):
            game = await self._games.with_id(int(parts[1]))
            if game is not None and game.owner is None and self.recognise(key) is None and game.can_vouch():
                with suppress(Unavailable):  # another node may have made the key a moment ago
                    await game.confirm()
        if (caller := self.recognise(key)) is None:
            raise bad_key()
        return caller


async def create_key(game: Game, request: KeyRequest, callers_secret: bytes, attempt: Attempt | None) -> Written[Key]:
    """`callers_secret` is something that only the caller knows, and sends again with a retry."""
    # Only a hash is stored, so a replay must be able to work the same key out again.
    seed = callers_secret if attempt else secrets.token_bytes(32)
    scopes = list(dict.fromkeys(request.scopes))

    def key_for(key_id: str) -> str:
        return f"lb_{game.id}_{key_id}_{hmac.digest(seed, key_id.encode(), 'sha256')[:20].hex()}"

    def change(owner: Owner) -> str:
        if len(owner.shards.keys()) >= limits.KEYS_PER_GAME:
            raise Conflict("limit_exceeded", f"game: It has {limits.KEYS_PER_GAME} keys. Revoke some first.")
        key_id = secrets.token_hex(8)
        owner.shards.change(KeyState(key_id, hashlib.sha256(key_for(key_id).encode()).digest(), scopes, request.name))
        return key_id

    written = await game.write(change, attempt, str.encode)
    await _put_in_force(game, written.version)
    key_id = written.value or written.note.decode()
    return Written(written.version, Key(key_id, scopes, request.name, key_for(key_id)), written.replayed)


async def revoke_key(game: Game, key_id: str, attempt: Attempt | None) -> Written[None]:
    def change(owner: Owner) -> None:
        if key_id not in owner.shards.keys():  # noqa: SIM118
            raise NotFound("key_not_found", "id: This game has no such key.")
        owner.shards.change(KeyRevoked(key_id))

    written = await game.write(change, attempt)
    await _put_in_force(game, written.version)
    return written


async def _put_in_force(game: Game, version: int) -> None:
    """Keys are checked against the view. A read that lags can say that it is stale, but that check cannot."""
    if game.replica.version < version:
        game.replica.catch_up()
        if not await game.replica.reach(version, limits.VERSION_WAIT_SECONDS):
            raise outcome_unknown()


def keys_after(game: Game, key_id: str, limit: int) -> list[Key]:
    states = sorted(item for item in game.replica.view.keys().items() if item[0] > key_id)
    return [Key(state.id, state.scopes, state.name) for _, state in states[:limit]]
