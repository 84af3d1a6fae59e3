"""Counting for the metrics that every request touches, where a locked histogram would cost a tenth of it."""

import cython
from cython import cclass, declare, double, final, longlong as i64

from .buffer import Buffer, bits_of


@final
@cython.no_gc
@cclass
class Tally:
    count = declare(i64, visibility="public")
    total = declare(double, visibility="readonly")
    _bounds: Buffer  # as bits, which rise with a positive double
    _counts: Buffer

    def __init__(self, bounds: tuple[float, ...] = ()) -> None:
        self.count = 0
        self.total = 0.0
        self._bounds = Buffer()
        self._counts = Buffer()
        for bound in bounds:
            self._bounds.append_word(bits_of(bound))
            self._counts.append_word(0)

    def observe(self, value: double) -> None:
        self.count += 1
        self.total += value
        at: i64
        for at in range(0, self._bounds.size, 8):
            if bits_of(value) <= self._bounds.word(at):
                self._counts.set_word(at, self._counts.word(at) + 1)
                return

    def counts(self) -> list[int]:
        """For each bound, the values above the one before and up to it."""
        return [self._counts.word(at) for at in range(0, self._counts.size, 8)]
