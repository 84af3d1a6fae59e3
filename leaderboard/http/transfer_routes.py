"""Routes for data in bulk: import, export, and the log."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Annotated, Any, Literal

from msgspec import Meta

from leaderboard import codec, limits
from leaderboard.client.types import LogPage
from leaderboard.engine import log_listing, reads, transfer
from leaderboard.engine.context import log
from leaderboard.engine.selection import Selection
from leaderboard.errors import Problem, Unavailable
from leaderboard.model import Body, Import, Imported

from .answers import B, G, written
from .messages import Response, json_response
from .routing import Call, Media, route

CONTENT_TYPES = {"csv": b"text/csv; charset=utf-8", "jsonl": b"application/jsonl"}
UNSENT_BYTES = 1024 * 1024
STALLED_SECONDS = 60.0
POLL_SECONDS = 0.005

_sending: set[asyncio.Task[None]] = set()


class ImportQuery(Body, frozen=True):
    period: str | None = None
    if_absent: bool = False
    dry_run: bool = False


class ExportQuery(Selection, frozen=True):
    format: Literal["csv", "jsonl"] = "csv"


class LogQuery(Body, frozen=True):
    before: Annotated[int, Meta(ge=0, le=2**62)] | None = None
    limit: reads.Limit = 100


@route(f"POST {B}/import", "admin", "write", ImportQuery, body=Import, reply=Imported)
async def import_entries(call: Call) -> Response:
    """Set whole entries, all or none, without feeding other boards or using attempts."""
    query, entries = call.query, codec.decode(call.request.body, Import).entries
    attempt = call.attempt(codec.encode(query))
    how = {"period": query.period, "if_absent": query.if_absent, "dry_run": query.dry_run}
    return written(await transfer.import_entries(call.game, call.names[1], entries, attempt, **how))


@route(f"GET {B}/export", "read", "read", ExportQuery, reply=Media("text/csv", "application/jsonl"))
async def export_entries(call: Call) -> Any:
    """Every entry, as of one version. An export that is cut short lacks its last chunk."""
    if len(_sending) >= limits.EXPORTS_AT_ONCE:
        raise Unavailable("overloaded", f"This node is sending {limits.EXPORTS_AT_ONCE} exports. Try again later.")
    export = transfer.Export(call.game, call.names[1], call.query, call.query.format == "csv")
    pieces = export.pieces()
    header = await anext(pieces)

    def begin(transport: asyncio.WriteTransport) -> None:
        task = call.games.context.spawn(_send(header, pieces, transport), "export")
        _sending.add(task)
        task.add_done_callback(_sending.discard)

    headers = b"content-type: %b\r\ntransfer-encoding: chunked\r\n" % CONTENT_TYPES[call.query.format]
    return 200, headers + b"leaderboard-version: %d\r\n" % export.version, begin


async def _send(header: bytes, pieces: AsyncGenerator[bytes], transport: asyncio.WriteTransport) -> None:
    try:
        async with aclosing(pieces):
            await _write(header, transport)
            async for piece in pieces:
                await _write(piece, transport)
        await _write(b"", transport, is_last=True)
        transport.close()
    except (Problem, ConnectionError) as error:
        log.info("An export was cut short: %s", error)
    finally:
        if not transport.is_closing():
            transport.abort()


async def _write(piece: bytes, transport: asyncio.WriteTransport, is_last: bool = False) -> None:
    until = time.monotonic() + STALLED_SECONDS
    await asyncio.sleep(0)
    while not transport.is_closing() and transport.get_write_buffer_size() > UNSENT_BYTES and time.monotonic() < until:
        await asyncio.sleep(POLL_SECONDS)
    if transport.is_closing() or transport.get_write_buffer_size() > UNSENT_BYTES:
        raise ConnectionError("its reader has gone, or has stopped reading")
    if piece or is_last:
        transport.write(b"%x\r\n%b\r\n" % (len(piece), piece))


@route(f"GET {G}/log", "admin", "read", LogQuery, reply=LogPage)
async def list_log(call: Call) -> Response:
    """The log's records, newest first and in whole commits."""
    records, before = await log_listing.records_before(call.game, call.query.before, call.query.limit)
    return json_response({"records": records, "next_before": before})
