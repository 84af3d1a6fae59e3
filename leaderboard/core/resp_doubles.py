"""Doubles spelled as Redis spells them, digit for digit.

Redis uses Loitsch's Grisu2. Its digits always read back as the same double, but now and then they are
not the shortest that do, and so not Python's. The double and the two ends of its rounding interval
are scaled by a power of ten into 64-bit fixed point, and digits are taken until they fall inside.
"""

from fractions import Fraction
from typing import Final

import cython
from cython import ccall, cfunc, double, inline, longlong as i64, ulonglong as u64

from .buffer import bits_of

FIRST_POWER: Final = -348
POWER_STEP: Final = 8


def scaled_power(exponent: int) -> tuple[int, int]:
    """A power of ten as 64 bits and a binary exponent."""
    power = Fraction(10) ** exponent
    shift = power.numerator.bit_length() - power.denominator.bit_length() - 63 - (exponent < 0)
    return round(power / Fraction(2) ** shift), shift


SCALED_POWERS = [scaled_power(FIRST_POWER + POWER_STEP * step) for step in range(87)]


@cfunc
@inline
def rounded_high_word(first: u64, second: u64) -> u64:
    half: u64 = 0xFFFFFFFF
    across: u64 = (first >> 32) * (second & half)
    back: u64 = (first & half) * (second >> 32)
    carried: u64 = (across & half) + (back & half) + ((first & half) * (second & half) >> 32) + (half >> 1) + 1
    return (first >> 32) * (second >> 32) + (across >> 32) + (back >> 32) + (carried >> 32)


@cfunc
def grisu_digits(number: double) -> tuple[i64, i64]:
    """The digits of a positive double, and the power of ten of the last."""
    one: u64 = 1
    bits: u64 = bits_of(number)
    fraction: u64 = bits & ((one << 52) - 1)
    exponent: i64 = bits >> 52
    if exponent:
        fraction += one << 52
    shift: i64 = 11
    while not (fraction << shift) >> 63:
        shift += 1
    exponent = max(exponent, 1) - 1075 - shift
    middle: u64 = fraction << shift
    reach: u64 = one << (shift - 1)

    step: i64 = (cython.cast(i64, -(exponent + 87) * 0.30102999566398114) - FIRST_POWER) // POWER_STEP
    while True:
        power_shift: i64 = SCALED_POWERS[step][1]
        point: i64 = -(exponent + power_shift + 64)
        if 32 <= point <= 60:
            break
        step += 1 if point > 60 else -1
    power: u64 = SCALED_POWERS[step][0]
    upper: u64 = rounded_high_word(middle + reach, power) - 1
    width: u64 = upper - rounded_high_word(middle - (reach >> 1 if fraction == one << 52 else reach), power) - 1
    distance: u64 = upper - rounded_high_word(middle, power)

    last: i64 = -(FIRST_POWER + POWER_STEP * step)
    unit: u64 = one << point
    digits: u64 = upper >> point
    rest: u64 = upper & (unit - 1)
    if rest <= width:
        while rest + digits % 10 * unit <= width:
            rest += digits % 10 * unit
            digits //= 10
            unit *= 10
            last += 1
    else:
        while rest >= width:
            digits = 10 * digits + (10 * rest >> point)
            rest = 10 * rest & (unit - 1)
            width *= 10
            distance *= 10
            last -= 1
    while (
        rest < distance
        and width - rest >= unit
        and (rest + unit < distance or distance - rest > rest + unit - distance)
    ):
        digits -= 1
        rest += unit
    return cython.cast(i64, digits), last


@ccall
def spell_double(number: double) -> bytes:
    if number - number != 0:
        return b"inf" if number > 0 else b"-inf"
    if abs(number) <= 4611686018427387904.0 and number == cython.cast(i64, number):
        return b"%d" % cython.cast(i64, number)
    whole, last = grisu_digits(abs(number))
    sign: bytes = b"-" if number < 0 else b""
    digits: bytes = b"%d" % whole
    first: i64 = last + len(digits) - 1
    if last >= 0 and first < len(digits) + 7:
        return sign + digits + b"0" * last
    if last < 0 and (last > -7 or abs(first) < 4):
        digits = digits.rjust(1 - last, b"0")
        return sign + digits[:last] + b"." + digits[last:]
    return b"%b%b%be%+d" % (sign, digits[:1], b"." + digits[1:] if len(digits) > 1 else b"", first)
