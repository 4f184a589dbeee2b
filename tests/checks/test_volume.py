import random
from datetime import date, timedelta

import pytest

from asset_checks.volume import Trend

MONDAY = date(2025, 3, 3)


def alarms(counts, today=None):
    days = {MONDAY + timedelta(n): round(rows) for n, rows in enumerate(counts)}
    trend = Trend(days, MONDAY + timedelta(len(counts) + 30 if today is None else today))
    return [(day - MONDAY).days for day in days if trend.broken_on(day) is not None]


def weekly(week, weeks=8, noise=0.04):
    dice = random.Random(1)
    return [1000 * share * dice.uniform(1 - noise, 1 + noise) for share in week * weeks]


EVEN, MILD, OFFICE, CLOSED = [1] * 7, [1, 1, 1, 1.1, 1.25, 0.8, 0.7], [1] * 5 + [0.25] * 2, [1] * 5 + [0] * 2


@pytest.mark.parametrize("week", [EVEN, MILD, OFFICE])
@pytest.mark.parametrize("factor", [0, 0.1, 3])
def test_a_day_cut_to_a_tenth_or_tripled_is_caught_alone(week, factor):
    for day in range(2, 54):
        counts = weekly(week)
        counts[day] *= factor
        assert alarms(counts) == [day]


@pytest.mark.parametrize("factor", [0.1, 3])
@pytest.mark.parametrize("days", [6, 10, 15, 40])
def test_yesterday_is_judged_by_the_days_before_it(days, factor):
    assert alarms([1000] * days + [1000 * factor, 17], today=days + 1) == [days]


@pytest.mark.parametrize("week", [EVEN, MILD, OFFICE])
@pytest.mark.parametrize("factor", [0.4, 2.5])
def test_a_factor_of_two_and_a_half_raises_no_alarm(week, factor):
    for day in range(56):
        counts = weekly(week, noise=0.02)
        counts[day] *= factor
        assert alarms(counts) == []


@pytest.mark.parametrize("week", [MILD, OFFICE, CLOSED])
def test_a_weekly_rhythm_raises_no_alarm_as_it_unfolds(week):
    counts = weekly(week)
    assert [today for today in range(14 if week == CLOSED else 1, 56) if alarms(counts[: today + 1], today)] == []


@pytest.mark.parametrize("counts", [[40 * n for n in range(1, 30)], [20 * 2**n for n in range(12)] + [50_000] * 10])
def test_a_ramp_up_raises_no_alarm_as_it_unfolds(counts):
    assert [today for today in range(1, len(counts)) if alarms(counts[: today + 1], today)] == []


def test_the_edges_of_the_source_and_days_not_yet_closed_raise_no_alarm():
    assert alarms([0, 0, 30] + [1000] * 20 + [450, 60, 0, 8, 1, 0, 0]) == []
    assert alarms([1000] * 20 + [5, 9000, 3, 1000], today=20) == []


def test_small_counts_raise_no_alarm():
    assert alarms([3, 9, 2, 0, 14, 4, 1, 25, 3, 5, 6, 0, 7]) == []
