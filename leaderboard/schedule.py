"""When a board's periods begin and end. Times are Unix milliseconds, and 0 means none."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import msgspec
from cronsim import CronSim, CronSimError

from .errors import Invalid
from .rules import Rules

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MILLISECOND = timedelta(milliseconds=1)
LONGEST = timedelta(days=36_525)
LATEST = datetime(9000, 1, 1, tzinfo=UTC)
# The zone folder also holds files that are not zones, and `localtime`, which differs from host to host.
ZONE_NAME = re.compile(r"[A-Z][\w+-]*(/[A-Z][\w+-]*)*", re.ASCII)


def milliseconds_of(field: str, time: datetime | None) -> int:
    if time is not None and not EPOCH + timedelta(seconds=1) <= time <= LATEST:
        raise Invalid("invalid_rules", f"{field}: Give a time between the years 1970 and 9000.")
    return 0 if time is None else (time - EPOCH) // MILLISECOND


def time_at(milliseconds: int) -> datetime | None:
    return EPOCH + milliseconds * MILLISECOND if milliseconds else None


def duration(field: str, text: str, shortest: int = 1000) -> int:
    try:
        length = msgspec.convert(text, timedelta)
    except msgspec.ValidationError as error:
        raise Invalid("invalid_rules", f"{field}: {error}. Write it like PT1H or P7D.") from None
    if not shortest * MILLISECOND <= length <= LONGEST or length % MILLISECOND:
        raise Invalid("invalid_rules", f"{field}: Give whole milliseconds, from {shortest / 1000:g} s to 100 years.")
    return length // MILLISECOND


def _zone_named(name: str) -> ZoneInfo:
    with suppress(ValueError, KeyError, OSError):
        if ZONE_NAME.fullmatch(name):
            return ZoneInfo(name)
    raise Invalid("invalid_rules", "reset.timezone: Give an IANA name, such as Europe/Berlin.")


class Schedule:
    def __init__(self, rules: Rules) -> None:
        self.starts_at = milliseconds_of("starts_at", rules.starts_at)
        self.ends_at = milliseconds_of("ends_at", rules.ends_at)
        self.settle_after = duration("settle_after", rules.settle_after, 0)
        self._reset = reset = rules.reset
        if reset is None:
            return
        if (reset.cron is None) == (reset.every is None):
            raise Invalid("invalid_rules", "reset: Give either `cron` or `every`.")
        if reset.timezone is not None if reset.cron is None else reset.from_ is not None:
            raise Invalid("invalid_rules", "reset: `timezone` goes with `cron`, and `from` with `every`.")
        if reset.every is not None:
            self._every = duration("reset.every", reset.every)
            self._from = 0 if reset.from_ == EPOCH else milliseconds_of("reset.from", reset.from_)
            return
        self._zone = _zone_named(reset.timezone or "UTC")
        try:
            next(CronSim(reset.cron or "", EPOCH))
        except (CronSimError, ValueError, StopIteration) as error:
            raise Invalid("invalid_rules", f"reset.cron: {str(error) or 'It never fires'}.") from None

    def period_at(self, now: int, not_before: int) -> tuple[int, int] | None:
        """The start and end of the period that holds `now`, or else of the next. None if all are over."""
        earliest = max(not_before, self.starts_at)
        moment = max(now, earliest)
        if self.ends_at and moment >= self.ends_at:
            return None
        start, end = self._boundaries(moment)
        return max(start, earliest) or now, min(end or self.ends_at, self.ends_at or end)

    def _boundaries(self, moment: int) -> tuple[int, int]:
        if self._reset is None:
            return 0, 0
        if self._reset.cron is None:
            if moment < self._from:
                return 0, self._from
            start = moment - (moment - self._from) % self._every
            return start, start + self._every
        # Both directions leave out the second that they start from.
        second = EPOCH + timedelta(seconds=moment // 1000)
        before = CronSim(self._reset.cron, (second + timedelta(seconds=1)).astimezone(self._zone), reverse=True)
        after = CronSim(self._reset.cron, second.astimezone(self._zone))
        # In an hour that the clocks repeat, it can also name a time on the wrong side.
        start = next((time for time in map(_unix_milliseconds, before) if time <= moment), 0)
        return start, next((time for time in map(_unix_milliseconds, after) if time > moment), 0)


def _unix_milliseconds(time: datetime) -> int:
    return int(time.timestamp()) * 1000
