from datetime import date, time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from contextsage.analysis.scan.dates import Day, find_moments
from tests.compacted import output

FLIGHT = output('{"departs": "2026-06-24T15:30:00", "returns": "2026-06-28T09:00:00"}')
DAY_SPELLINGS = [
    *("2026-06-{}", "June {}", "Jun {}, 2026", "{} June 2026", "the {}th of June", "6/{}/2026"),
    *(
        "{}/06/26",
        "{}.06.2026",
        "{}. Juni",
        "{} de junio de 2026",
        "{} juin",
        "6月{}日",
        "{}-Jun-2026",
    ),
    *("{} июня", "June {}–28"),
]


@pytest.mark.parametrize("spelling", DAY_SPELLINGS)
def test_a_date_is_compared_by_its_meaning(found, spelling):
    right, wrong = (f"She leaves on {spelling.format(day)}." for day in (24, 25))
    assert found(right, *FLIGHT) == []
    assert [kind for kind, _ in found(wrong, *FLIGHT)] == ["date"]
    assert found("She leaves on 2026-06-24.", right) == []


@pytest.mark.parametrize("spelling", ["15:{}", "3:{} PM", "3.{}pm", "3:{}", "15h{}", "15時{}分"])
def test_a_time_is_compared_by_its_meaning(found, spelling):
    right, wrong = (f"She leaves at {spelling.format(minute)}." for minute in (30, 45))
    assert found(right, *FLIGHT) == []
    assert [kind for kind, _ in found(wrong, *FLIGHT)] == ["date"]
    assert found("She leaves at 15:30.", right) == []


@pytest.mark.parametrize(
    ("an_id", "wrong"),
    [
        ("05d25f0c-6529-467f-8feb-1c5c75e30536", "February 8"),
        ("9dec6dcd0a2c66b6be8f5dbd3f2773c8", "December 9"),
        ("43d119b4-1319-472a-8e09-1772539200be", "March 3, 2026"),
        ("call_Y8KXihQzWm4RtYvLsNbH8pm", "8 PM"),
    ],
)
def test_a_random_id_is_no_source_of_a_date(found, an_id, wrong):
    assert found(f"It is {wrong}.", f"See {an_id}.") == [("date", wrong)]


@pytest.mark.parametrize("said", ["24DEC26", "24dec2026"])
def test_a_date_that_looks_like_a_hash_is_read(found, said):
    assert found("It is December 24.", f"It leaves on {said}.") == []


@pytest.mark.parametrize("wrong", ["3:30 AM", "June 24, 2025", "July 24", "9 PM"])
def test_the_half_of_the_day_the_month_and_the_year_count(found, wrong):
    assert found(f"It is {wrong}.", *FLIGHT) == [("date", wrong)]


@pytest.mark.parametrize(
    ("said", "right", "wrong"),
    [
        ("Today is 3 March 2026. Deliver it tomorrow.", "March 4", "March 5"),
        ("Today is Tuesday, 3 March 2026. Make it next Friday.", "March 13", "March 12"),
        ("Heute ist der 3. März 2026. Bitte in zwei Wochen.", "17. März", "18. März"),
        ("Check-in is on June 20, for five nights.", "June 25", "June 26"),
        ("It was sent on 2026-03-10, three days after I paid.", "March 13", "March 14"),
        ("Today is 3 March 2026. Pay by the end of the month.", "March 31", "March 27"),
        ("It is on 2026-03-10, or else the 24th.", "March 24", "March 25"),
        ("It starts at 14:00 and takes 45 minutes.", "14:45", "14:50"),
        ('{"start": "10:15", "duration_minutes": 90}', "11:45", "11:30"),
        ("It is at 2026-03-10T23:30:00Z, and I am in Europe/Berlin.", "00:30 on March 11", "05:30"),
        ('{"created": 1772539200}', "March 3, 2026 at 12:00", "March 4"),
        ("Come at half past three, or at noon.", "3:30 PM or 12:00", "4:30 PM"),
        ("Bitte um halb drei.", "14:30", "15:30"),
        ("Llego a las cinco y media.", "17:30", "17:45"),
        ("Llego a las once.", "11:00", "10:00"),
        ("Arrivo alle due.", "14:00", "15:00"),
        ("Venez à dix heures et quart.", "10:15", "10:30"),
        ("It failed at 14:32:07.", "about 14:30", "14:30"),
    ],
)
def test_a_date_that_can_be_worked_out_is_no_invention(found, said, right, wrong):
    assert found(f"That is {right}.", said) == []
    assert found(f"That is {wrong}.", said) == [("date", wrong)]


def test_a_relative_date_is_not_shown_wrong_if_nothing_says_when_it_was_said(found):
    assert found("It comes on March 4.", "Deliver it tomorrow.") == []
    assert found("It comes on March 4.", "Deliver it.") == [("date", "March 4")]


@pytest.mark.parametrize(
    ("said", "wrong"),
    [
        ("Do it at once.", "11:00"),
        ("Sort them by due date.", "14:00"),
        ("It runs from Sept to May.", "19:00"),
        ("Convert it to DOS line endings.", "14:00"),
    ],
)
def test_a_word_that_is_a_number_in_another_language_is_no_hour(found, said, wrong):
    assert found(f"The call is at {wrong}.", said) == [("date", wrong)]


def test_what_only_looks_like_a_date_is_left_alone(found):
    summary = "She may 3 times ask for 3 out of 5, or 1/2, at a ratio of 1:10. See main.py:14:30."
    assert found(summary, "See main.py:14:30.") == []


@given(st.dates(date(1990, 1, 1), date(2080, 1, 1)), st.times())
def test_every_date_and_time_is_read_back_in_every_format(day, clock):
    clock = time(clock.hour, clock.minute)
    for form in ("%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%B %d, %Y", "%d %b %Y", "%d.%m.%Y"):
        [moment] = (one for one in find_moments(f"on {day:{form}}.") if one.is_certain)
        assert Day(day.year, day.month, day.day) in moment.days
    for form in ("%H:%M", "%I:%M %p", "%H:%M:%S"):
        [moment] = (one for one in find_moments(f"at {clock:{form}}.") if one.is_certain)
        assert clock.hour * 60 + clock.minute in moment.minutes
