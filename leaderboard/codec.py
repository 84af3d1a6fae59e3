"""JSON in and out, with every digit of a number kept."""

import codecs
import decimal
import itertools
import re
from functools import cache
from typing import Any, TypeVar

import msgspec

from . import limits
from .errors import Invalid, Malformed

Body = TypeVar("Body")

encode = msgspec.json.Encoder(decimal_format="number").encode
# With no traps, an exponent of any size is a number and not an exception.
_exact = msgspec.json.Decoder(float_hook=decimal.Context(prec=limits.METADATA_BYTES, traps=[]).create_decimal)

# Far below the interpreter's recursion limit, so that what was stored can be read from any depth of the stack.
METADATA_DEPTH = 64
_STRING_OR_BRACKET = re.compile(rb'"(?:[^"\\]|\\.)*"|([\[{])|([\]}])')


@cache
def _decoder(kind: Any) -> msgspec.json.Decoder[Any]:
    # A fraction stays text until the board's type is known, so nothing is rounded on the way.
    return msgspec.json.Decoder(kind, float_hook=str)


def decode(content: bytes, kind: type[Body]) -> Body:
    try:
        body: Body = _decoder(kind).decode(content.removeprefix(codecs.BOM_UTF8) or b"{}")  # type: ignore[arg-type]
    except msgspec.ValidationError as error:
        raise invalid_field(error) from None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise Malformed("malformed_json", f"The body must be JSON in UTF-8: {error}.") from None
    return body


def invalid_field(error: msgspec.ValidationError) -> Invalid:
    """Put the field first, as in every other refusal."""
    what, found, where = str(error).rpartition(" - at `$")
    return Invalid("invalid_field", f"{where.strip('.`'):.200}: {what:.200}." if found else f"{where:.200}.")


def same_json(first: bytes, second: bytes) -> bool:
    return bool(_exact.decode(first) == _exact.decode(second))


def checked_metadata(metadata: msgspec.Raw, field: str = "metadata") -> bytes:
    """The object without its spacing, or nothing for null."""
    content = bytes(metadata)
    if content in (b"", b"null"):
        return b""
    if not content.startswith(b"{"):
        raise Invalid("invalid_field", f"{field}: Send a JSON object, or null to clear it.")
    try:
        content = msgspec.json.format(content, indent=-1)
    except RecursionError:
        raise _too_deep(field) from None
    if len(content) > limits.METADATA_BYTES:
        raise Invalid(
            "limit_exceeded",
            f"{field}: It has {len(content)} bytes, and {limits.METADATA_BYTES} is the most.",
        )
    if len(content) > 2 * METADATA_DEPTH and _nests_too_deep(content):
        raise _too_deep(field)
    try:
        content.decode()
    except UnicodeDecodeError as error:
        raise Malformed("malformed_json", f"{field}: It must be UTF-8: {error}.") from None
    return content


def _nests_too_deep(content: bytes) -> bool:
    if content.count(b"[") + content.count(b"{") <= METADATA_DEPTH:
        return False
    steps = (len(opening) - len(closing) for opening, closing in _STRING_OR_BRACKET.findall(content))
    return max(itertools.accumulate(steps)) > METADATA_DEPTH


def _too_deep(field: str) -> Invalid:
    return Invalid("limit_exceeded", f"{field}: It may nest {METADATA_DEPTH} levels deep at most.")


def checked_id(field: str, text: str) -> bytes:
    content = text.encode()
    if not 0 < len(content) <= limits.ID_BYTES:
        raise Invalid("invalid_field", f"{field}: Use 1 to {limits.ID_BYTES} bytes; this has {len(content)}.")
    return content


def text_of(name: bytes) -> str:
    """An id as text. Bytes that are not UTF-8 show as \\xNN."""
    return name.decode("utf-8", "backslashreplace")
