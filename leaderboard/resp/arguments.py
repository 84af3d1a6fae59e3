"""Reading arguments as Redis does, with its complaints."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

from leaderboard import limits
from leaderboard.core.resp_call import SYNTAX_ERROR
from leaderboard.core.resp_numbers import integer
from leaderboard.core.resp_reply import CommandError

from .unsupported import UNSUPPORTED_SUBCOMMANDS

_GLOB_PIECE = re.compile(rb"\[(\^?)((?:\\.|[^\]])*)\]?|\\(.)|(.)", re.S)
_CLASS_PIECE = re.compile(rb"\\(.)|(.)-(.)|(.)", re.S)


def syntax_error() -> CommandError:
    return CommandError(SYNTAX_ERROR)


def wrong_arity(name: bytes) -> CommandError:
    return CommandError(b"ERR wrong number of arguments for '%b' command" % name)


def unknown_subcommand(name: bytes, subcommand: bytes) -> CommandError:
    if subcommand.lower() in UNSUPPORTED_SUBCOMMANDS[name]:
        return CommandError(b"ERR unknown subcommand '%b': it is not supported by leaderboard-engine" % subcommand)
    return CommandError(b"ERR unknown subcommand '%b'. Try %b HELP." % (subcommand[:128], name))


def checked_label(what: bytes, label: bytes) -> bytes:
    if len(label) > limits.LABEL_BYTES:
        raise CommandError(b"ERR %b cannot be longer than %d bytes" % (what, limits.LABEL_BYTES))
    if not re.fullmatch(rb"[!-~]*", label):
        raise CommandError(b"ERR %b cannot contain spaces, newlines or special characters." % what)
    return label


def positive(text: bytes, complaint: bytes) -> int:
    if (number := integer(text, complaint)) < 1:
        raise CommandError(complaint)
    return number


@lru_cache(64)
def glob(pattern: bytes) -> Callable[[bytes], object]:
    """A test for Redis's patterns. It never backtracks past a `*`, so at worst it costs the lengths' product."""
    if len(pattern) > limits.PATTERN_BYTES:
        raise CommandError(b"ERR pattern is longer than %d bytes" % limits.PATTERN_BYTES)
    runs = [b""]
    for piece in _GLOB_PIECE.finditer(pattern):
        negated, members, escaped, plain = piece.groups()
        if plain == b"*":
            runs.append(b"")
        elif members is not None:
            runs[-1] += _character_class(bool(negated), members)
        else:
            runs[-1] += b"." if plain == b"?" else re.escape(escaped or plain)
    if len(runs) > 1:
        runs = [runs[0], *(b"(?>.*?%b)" % run for run in runs[1:-1] if run), b".*" + runs[-1]]
    return re.compile(b"".join(runs), re.S).fullmatch


def literal_start(pattern: bytes) -> bytes:
    """What every name that matches begins with."""
    return re.split(rb"[*?[\\]", pattern, maxsplit=1)[0]


def _character_class(negated: bool, members: bytes) -> bytes:
    spans = {b"".join(piece) for piece in _CLASS_PIECE.findall(members)}  # one byte, or two ends in either order
    if not spans:
        return b"." if negated else b"(?!)"
    return b"[%b%b]" % (b"^" * negated, b"".join(b"\\x%02x-\\x%02x" % (min(span), max(span)) for span in spans))


@dataclass
class Scan:
    count: int = 10
    pattern: bytes = b"*"
    matches: Callable[[bytes], object] = lambda name: True
    type: bytes | None = None
    no_values: bool = False


def scan_cursor(text: bytes) -> int:
    if not re.fullmatch(rb"\s*\+?[0-9]{1,20}|-0", text) or int(text) >= 2**64:
        raise CommandError(b"ERR invalid cursor")
    return min(int(text), 2**31 - 1)


def scan_options(command: bytes, arguments: tuple[bytes, ...]) -> Scan:
    scan = Scan()
    pattern = None
    rest = iter(arguments)
    for word in rest:
        option = word.lower()
        if option == b"novalues":
            if command != b"hscan":
                raise CommandError(b"ERR NOVALUES option can only be used in HSCAN")
            scan.no_values = True
        elif (value := next(rest, None)) is None:
            raise syntax_error()
        elif option == b"count" and (count := integer(value)) > 0:
            scan.count = min(count, 2**31 - 1)
        elif option == b"match":
            pattern = value
        elif option == b"type" and command == b"scan":
            scan.type = value.lower()
        else:
            raise syntax_error()
    if pattern is not None:
        scan.pattern, scan.matches = pattern, glob(pattern)
    return scan
