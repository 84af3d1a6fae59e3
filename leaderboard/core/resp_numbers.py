"""Reads a command's numbers as Redis does."""

import math
import re
from typing import Any, Final

import cython
from cython import bint, ccall, cfunc, declare, double, inline, longlong as i64

from .buffer import Buffer
from .resp_reply import CommandError

NOT_AN_INTEGER = b"ERR value is not an integer or out of range"
NOT_A_FLOAT = b"ERR value is not a valid float"
INTEGER_TEXT = re.compile(rb"0|-?[1-9][0-9]{0,18}")
DOUBLE_TEXT = re.compile(
    rb"[+-]?(?:(?=\.?[0-9])([0-9]*+\.?[0-9]*+)(?:e[+-]?[0-9]++)?"
    rb"|0x(?=\.?[0-9a-f])([0-9a-f]*+\.?[0-9a-f]*+)(?:p[+-]?[0-9]++)?|inf|infinity)",
    re.I,
)
DOUBLE_TEXT_BYTES: Final = 5000
EXACT_DIGITS: Final = 15
INFINITIES = {b"inf": math.inf, b"+inf": math.inf, b"-inf": -math.inf}

number_text = declare(Buffer, Buffer())


@ccall
def integer(text: bytes, complaint: bytes = NOT_AN_INTEGER) -> i64:
    number_text.wrap(text)
    is_negative: bint = len(text) > 1 and number_text.u8(0) == ord("-")
    if is_negative < len(text) <= EXACT_DIGITS and (len(text) == 1 or number_text.u8(is_negative) != ord("0")):
        at: i64 = is_negative
        number: i64 = 0
        while at < len(text) and ord("0") <= number_text.u8(at) <= ord("9"):
            number = 10 * number + number_text.u8(at) - ord("0")
            at += 1
        if at == len(text):
            return -number if is_negative else number
    whole: Any = int(text) if INTEGER_TEXT.fullmatch(text) else None
    if whole is None or (whole if whole >= 0 else ~whole).bit_length() > 63:
        raise CommandError(complaint)
    return int(whole)


@cfunc
@inline
def double_in(source: Buffer, start: i64, length: i64, complaint: bytes, clamps: bint) -> double:
    """Up to 15 digits and their power of ten are both exact, so one division rounds as `strtod` would."""
    at: i64 = start
    end: i64 = start + length
    digits: i64 = 0
    scale: i64 = 0
    if 0 < length <= EXACT_DIGITS:
        while at < end:
            if ord("0") <= source.u8(at) <= ord("9"):
                digits = 10 * digits + source.u8(at) - ord("0")
                scale *= 10
            elif source.u8(at) == ord(".") and scale == 0 and at > start + 1 - (source.u8(start) != ord("-")):
                scale = 1
            elif source.u8(at) != ord("-") or at != start or length == 1:
                break
            at += 1
        if at == end:
            number: double = cython.cast(double, digits) / max(scale, 1)
            return -number if source.u8(start) == ord("-") else number
    return any_double(source.read(start, length), complaint, clamps)


@ccall
def parse_double(text: bytes, complaint: bytes = NOT_A_FLOAT, clamps: bint = False) -> double:
    """Whatever C's `strtod` reads, but for NaN. A number out of range is refused unless it `clamps`."""
    number_text.wrap(text)
    return double_in(number_text, 0, len(text), complaint, clamps)


@cfunc
def any_double(text: bytes, complaint: bytes, clamps: bint) -> double:
    if text in INFINITIES:
        return INFINITIES[text]
    parts = DOUBLE_TEXT.fullmatch(text) if len(text) <= DOUBLE_TEXT_BYTES else None
    if parts is None:
        raise CommandError(complaint)
    number: Any
    try:
        number = float.fromhex(text.decode()) if parts[2] else float(text)
    except OverflowError:
        number = -math.inf if text.startswith(b"-") else math.inf
    digits = parts[1] or parts[2]
    if digits and not clamps and (math.isinf(number) or (number == 0 and digits.strip(b"0."))):
        raise CommandError(complaint)
    return float(number)
