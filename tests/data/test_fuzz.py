"""Seeded fuzzing of our parsers. Each answers rightly or with a ValueError, and nothing else."""

import csv
import datetime
import io
import operator
import os
import random
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import corrkernel as ck
from corrkernel._io.formats import open_source, plan_output
from corrkernel._io.name_dates import dates_in
from corrkernel._io.rules import parse_rule

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "60"))
PIECES = [
    *',;\t| "\n\r#-+.:/e0159Ta=\x1b\x1e\ufeffü²',
    "",
    "NA",
    "1e999",
    "2024",
    "Jan",
    "UTC+",
    "9" * 20,
]
TABLES = [
    "date,a,b,note\n2024-01-13,1.5,2,\n2024-01-14,,4,wet\n2024-01-16,5,6,\n",
    "# c\nYear;DoY;Hour;a;b\n-;-;-;K;m\n1998;1;0,5;1,5;2\n1998;1;1;3;4\n1998;1;2;5;6\n",
    "day,time,site,lat,lon,x1\n15-Jan-74,10:00,7,1,2,3\n15-Jan-74,10:00,8,2,2,4\n"
    "15-Jan-74,11:00,7,1,2,5\n15-Jan-74,13:00,8,2,2,6\n",
    "id date element value\nA 20240101 T 1\nA 20240101 P 2\nB 20240101 T 3\nB 20240102 P 4\n",
]


def mutated(text, rng):
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(text) + 1)
        text = text[:at] + rng.choice(PIECES) + text[at + rng.choice([0, 1, 1, 4]) :]
    return text


@pytest.mark.parametrize("table", range(len(TABLES)))
def test_a_damaged_table_is_read_and_written_or_refused(table, tmp_path):
    rng, path, read = random.Random(table), tmp_path / "in.csv", 0
    for _ in range(ROUNDS):
        text = mutated(TABLES[table], rng)
        path.write_bytes(text.encode())
        try:
            source = open_source([path])
        except ValueError as error:
            assert "in.csv" in str(error) or "--missing" in str(error), (
                text
            )  # ours, not a library's
            continue
        fields = {"": source.read().fillna(7.0)}
        plan_output(tmp_path / "out.csv", source.outline(), [""], source).write(fields, source)
        read += 1
    assert 0 < read < ROUNDS


@pytest.mark.parametrize("long", [False, True])
def test_no_way_of_saving_a_table_changes_its_numbers(long, tmp_path):
    rng, path = random.Random(long), tmp_path / "in.txt"
    for seed in range(ROUNDS // 2):
        values = np.random.default_rng(seed).normal(0, 10 ** rng.randint(0, 4), (5, 3)).round(2)
        values[rng.randrange(5), rng.randrange(3)] = np.nan
        days = pd.date_range(f"{rng.randint(1970, 2060)}-{rng.randint(1, 12)}-13", periods=5)
        form = rng.choice(
            ["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y %H:%M", "%d-%b-%y", "%Y%m%d", "%B %d, %Y"]
        )
        delimiter, mark, gap = rng.choice(",;\t|"), rng.choice(".,"), rng.choice(["", "NA", "-"])
        texts = [
            [gap if np.isnan(v) else f"{v:.2f}".replace(".", mark) for v in row] for row in values
        ]
        rows = [[day, *row] for day, row in zip(days.strftime(form), texts, strict=True)]
        header = ["date", "s1", "s2", "s3"]
        if long:
            rows = [[row[0], site, row[site]] for row in rows for site in (1, 2, 3)]
            rng.shuffle(rows)
            header = ["date", "station", "level"]
        rows.insert(rng.randrange(len(rows)), [""] * rng.randrange(3))
        title = rng.choice([[], [["Levels of the river"]], [["# made", "by hand"], []]])
        text = io.StringIO()
        quoting, ending = (
            rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
            rng.choice(["\n", "\r\n", "\r"]),
        )
        writer = csv.writer(text, delimiter=delimiter, quoting=quoting, lineterminator=ending)
        writer.writerows([*title, list(map(rng.choice([str.upper, str.title]), header)), *rows])
        path.write_bytes(text.getvalue().encode(rng.choice(["utf-8", "utf-8-sig"])))
        data = ck.read(path)
        assert_array_equal(data, values, text.getvalue())
        assert_array_equal(data["time"] if long else data.index, days, text.getvalue())


def test_a_date_in_a_name_is_found_whatever_surrounds_it():
    rng = random.Random(0)
    for _ in range(10 * ROUNDS):
        day = datetime.datetime(1950, 1, 1) + datetime.timedelta(days=rng.randrange(40_000))
        form = rng.choice(["%Y%m%d", "%Y-%m-%d", "%Y_%m_%d", "A%Y%j", "doy%Y%j"])
        name = rng.choice(["", "sst_", "MOD13Q1.", "v2-"]) + day.strftime(form)
        name += rng.choice([".tif", "_h08v05.tif", ".061.tif", "_SST.tif"])
        assert dates_in([name]) == [day], name
        for found in dates_in([damaged := mutated(name, rng)]) or []:
            assert str(found.year) in damaged


def test_rules_mean_what_python_would():
    rng, flags = random.Random(0), np.arange(-8, 40)
    signs = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
    for _ in range(10 * ROUNDS):
        sign, bits, value = rng.choice([*signs]), rng.choice([0, 3, 24]), rng.randint(-3, 25)
        spelled = rng.choice([str, hex, bin])
        text = rng.choice(["", " "]).join(
            ["QC", *(["&", spelled(bits)] if bits else []), sign, spelled(value)]
        )
        expected = getattr(operator, signs[sign])(flags & bits if bits else flags, value)
        assert_array_equal(
            parse_rule(text).passes(flags.astype(rng.choice(["i1", "f4"]))), expected
        )
        with suppress(ValueError):
            assert parse_rule(mutated(text, rng)).passes(flags).shape == flags.shape
