"""Where periods begin and end."""

import itertools
import time
from datetime import datetime

import pytest

from leaderboard.rules import Reset, Rules
from leaderboard.schedule import Schedule
from tests.support.reference_seasons import time_of

HOUR = 3_600_000


@pytest.fixture(params=["UTC", "Australia/Lord_Howe", "America/Los_Angeles"])
def any_host_zone(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", request.param)
        time.tzset()
        yield
    time.tzset()


def cron(text, zone=None):
    return Schedule(Rules(reset=Reset(cron=text, timezone=zone)))


@pytest.mark.usefixtures("any_host_zone")
@pytest.mark.parametrize(("midnight", "hours"), [("2022-03-13T05:00Z", 23), ("2022-11-06T04:00Z", 25)])
def test_a_day_follows_the_boards_zone_when_the_clocks_change(midnight, hours):
    start = time_of(midnight)
    for moment in (*range(start, start + hours * HOUR, HOUR // 2), start + hours * HOUR - 1):
        assert cron("0 0 * * *", "America/New_York").period_at(moment, 0) == (start, start + hours * HOUR)


@pytest.mark.parametrize("text", ["30 1 * * *", "30 2 * * *", "0 0 * * *", "0 * * * *", "*/20 1-3 * * *"])
@pytest.mark.parametrize(
    ("zone", "day"),
    [
        ("America/New_York", "2022-03-12"),
        ("America/New_York", "2022-11-05"),
        ("America/Havana", "2022-03-12"),  # its midnight is skipped
        ("America/Havana", "2022-11-05"),  # and here repeated
        ("Australia/Lord_Howe", "2022-10-01"),
        ("Australia/Lord_Howe", "2022-04-01"),
    ],
)
def test_periods_meet_without_gaps_however_late_they_are_begun(text, zone, day):
    schedule, first = cron(text, zone), time_of(f"{day}T00:00Z")
    ends = [schedule.period_at(first, 0)[1]]
    while ends[-1] < first + 48 * HOUR:
        ends.append(schedule.period_at(ends[-1], ends[-1])[1])
    for start, end in itertools.pairwise(ends):
        for moment in (*range(start, end, HOUR // 2), end - 1):
            assert schedule.period_at(moment, start) == (start, end)
        if text.endswith(" * * *") and "*" not in text[:-6]:
            assert 23 * HOUR <= end - start <= 25 * HOUR


def test_a_fixed_length_counts_from_its_origin_and_stays_within_a_tournament():
    origin, last = "2030-01-01T00:00Z", "2030-02-01T00:00Z"
    reset = Reset(every="P21D", from_=datetime.fromisoformat(origin))
    schedule = Schedule(Rules(reset=reset, ends_at=datetime.fromisoformat(last)))
    before, second = time_of("2029-01-01T00:00Z"), time_of("2030-01-22T00:00Z")
    assert schedule.period_at(before, 0) == (before, time_of(origin))
    assert schedule.period_at(second - 1, 0) == (time_of(origin), second)
    assert schedule.period_at(second, 0) == (second, time_of(last))
    assert schedule.period_at(time_of(last), 0) is None
