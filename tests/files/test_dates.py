import datetime as dt

import pytest

import streameval as se
from tests.files.samples import pa, parquet, save

# isort: split
from streameval.files import read

DAY = dt.datetime(2024, 1, 31, tzinfo=dt.UTC)
MOMENT = DAY.replace(hour=14, minute=5)


def times(path, **options):
    return [time for batch in read(path, {"when": "time"}, **options) for time in batch["when"].to_pylist()]


def saved(tmp_path, values):
    return save(tmp_path / "p.csv", {"id": range(len(values)), "when": values})


DAYS = ["2024-01-31", "2024/1/31", "20240131", "31/01/2024", "1/31/2024", "1/31/24", "31.01.2024", "31-Jan-24"]
DAYS += ["31 Jan 2024", "January 31st, 2024", "Wed, 31 Jan 2024", "31JAN2024"]
MOMENTS = ["2024-01-31T14:05:00Z", "2024-01-31 14:05", "2024-01-31T19:35:00+05:30", "2024-01-31 09:05:00 -0500"]
MOMENTS += ["2024-01-31 14:05:00.000000000 UTC", "1/31/2024 2:05 PM", "31.01.2024, 14:05:00", "1706709900"]
MOMENTS += ["1706709900000", "1706709900000000000", "Wed, 31 Jan 2024 14:05:00 GMT"]


@pytest.mark.parametrize("text", DAYS + MOMENTS)
def test_ordinary_spellings(tmp_path, text):
    assert times(saved(tmp_path, [text])) == [DAY if text in DAYS else MOMENT]


def test_spellings_may_be_mixed(tmp_path):
    values = ["2024-01-31", "2024-01-31T14:05:00.25Z", "1/31/2024 12:00 AM"]
    assert times(saved(tmp_path, values)) == [DAY, MOMENT.replace(microsecond=250_000), DAY]


@pytest.mark.parametrize(("text", "form"), [("45322", "excel"), ("2024|031", "%Y|%j"), ("1706659200", "s")])
def test_a_named_format(tmp_path, text, form):
    assert times(saved(tmp_path, [text]), date_format=form) == [DAY]


@pytest.mark.parametrize("kind", [pa.timestamp("ns"), pa.timestamp("ms", "Asia/Tokyo"), pa.date32()])
def test_parquet_times(tmp_path, kind):
    parquet.write_table(pa.table({"when": pa.array([DAY]).cast(kind)}), tmp_path / "p.parquet")
    assert times(tmp_path) == [DAY]


@pytest.mark.parametrize(("form", "month"), [("dmy", 2), ("mdy", 1)])
def test_an_ambiguous_date_needs_the_order(tmp_path, form, month):
    path = saved(tmp_path, ["01/01/2024", "01/02/2024"])
    with pytest.raises(se.InputError, match="row 3, column 'when': '01/02/2024' may have the day or the month first"):
        times(path)
    assert times(path, date_format=form)[1].month == month


@pytest.mark.parametrize(("late", "month"), [("13/02/2024", 2), ("01/13/2024", 1)])
def test_a_late_date_settles_the_order(tmp_path, blocks, late, month):
    assert times(saved(tmp_path, ["01/02/2024"] * 1200 + [late]))[0].month == month


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (["13/02/2024", "02/13/2024"], "row 3.* not a date with the day first"),
        (["2024-02-30"], "row 2.* not a date"),
        (["2024-01-31", "soon"], "row 3.* not a date"),
        (["2024-01-31 25:00"], "row 2.* not a date"),
        (["2024-01-31 10:00 CST"], "row 2.* time zone"),
        (["45322"], "row 2.* --date-format excel"),
        (["2024-01-31", ""], "row 3.* missing"),
    ],
)
def test_a_bad_date_is_named(tmp_path, values, cause):
    with pytest.raises(se.InputError, match=cause):
        times(saved(tmp_path, values))
