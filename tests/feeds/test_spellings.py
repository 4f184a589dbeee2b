"""Files as people save them give the rows of a clean file, or a message that names the cause."""

import csv
import gzip
import io
import random
from datetime import UTC, datetime

import pytest

from dwh_assets.project import Project
from resources.errors import UsageError
from resources.files import csv_file
from resources.files.csv_file import BadFile, records
from tests import shop
from tests.feeds.conftest import HEADER, Feeds, declare_feeds
from tests.site import Site

CLEAN = HEADER + '@1,B1,2025-03-04 22:15:00,12345.50,"Müller, ""Jo""\nJr"\n@2,B2,2025-03-14 00:00:00,-7.00,\n'
ROWS = [
    ("B1", "2025-03-04 22:15:00+00", "12345.50", 'Müller, "Jo"\nJr'),
    ("B2", "2025-03-14 00:00:00+00", "-7.00", None),
]


def separated(by, text=CLEAN):
    out = io.StringIO()
    csv.writer(out, delimiter=by).writerows(csv.reader(io.StringIO(text)))
    return out.getvalue()


def dated(first, second):
    return CLEAN.replace("2025-03-04 22:15:00", first).replace("2025-03-14 00:00:00", second)


def priced(first, second):
    return separated(";").replace("12345.50", first).replace("-7.00", second)


SAME = {
    "clean": CLEAN,
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "tabs": separated("\t"),
    "bars": separated("|"),
    "sep line": "sep=;\n" + separated(";"),
    "title": "Payments, March\nAmount,12338.50\n\n" + CLEAN,
    "empty rows": CLEAN.replace("\n@", "\n\n  \n,,,,\n,\n@") + "\n\n",
    "header words": CLEAN.replace(HEADER, "Payment ID , BOOK-REF,PaidAt,Amount,Payer Name\n"),
    "order and extra": 'x,amount,payer_name,paid_at,book_ref,payment_id\n1,12345.5,"Müller, ""Jo""\nJr",'
    "2025-03-04T22:15Z,B1,@1\n2,-7,,2025-03-14,B2,@2\n",
    "spaces": CLEAN.replace(",B", " , B").replace(',"M', ', "M').replace('Jr"', 'Jr" '),
    "separator ends the rows": CLEAN.replace('Jr"', 'Jr",').replace("00,\n", "00,,\n"),
    "separator ends the header": CLEAN.replace("payer_name", "payer_name,"),
    "decomposed accents": CLEAN.replace("ü", "u\u0308"),
    "decimal comma": priced("12345,5", "-7"),
    "thousands points": priced("12.345,50", "7,00-"),
    "thousands commas": priced("12,345.50", "(7.00)"),
    "thousands spaces": priced("12\u00a0345,50", "−7,00"),
    "full-width digits": priced("\uff11\uff12345\uff0e50", "\uff0d\uff17"),
    "exponent": priced("1.23455E+04", "-7.0000000001"),
    "day first": dated("04/03/2025 22:15", "14/03/2025"),
    "month first": dated("3/4/2025 10:15 PM", "3/14/2025 12:00 AM"),
    "dots": dated("04.03.2025 22:15", "2025.03.14"),
    "month names": dated("4 Mar 2025 22:15", '"March 14, 2025"'),
    "spreadsheet": dated("04-Mar-25 22:15", "2025/03/14"),
    "offsets": dated("2025-03-05T01:15:00+03:00", "20250314"),
}

REFUSED = {
    "date order": (dated("03/04/2025", "2025-03-14"), "paid_at '03/04/2025' on row 2 is ambiguous", "date_order"),
    "short year": (dated("14/03/25", "15/03/25"), "two digits", "date_order"),
    "both orders": (dated("14/03/2025", "03/14/2025"), "has the day first"),
    "serial dates": (dated("45720.9", "45730"), "2 of 2 values cannot be read", "'45720.9' on row 2"),
    "mark": (priced("1,234", "7"), "amount '1,234' on row 2 is ambiguous", "decimal"),
    "point": (priced("1.230", "7"), "amount '1.230' on row 2 is ambiguous", "decimal"),
    "both marks": (priced("1.5", "7,5"), "a decimal comma"),
    "units": (priced("12 EUR", "7 USD"), "'12 EUR'", "without a unit"),
    "legacy encoding": (CLEAN.encode("cp1252"), "not UTF-8", "`encoding`"),
    "utf-16": (CLEAN.encode("utf-16"), "utf-16"),
    "nul": (CLEAN.replace("Jr", "Jr\0"), "NUL"),
    "no header": (CLEAN.removeprefix(HEADER), "is a header"),
    "missing column": (CLEAN.replace("payer_name", "payer"), "lacks payer_name", "`headings`"),
    "column twice": (CLEAN.replace("payer_name", "payer_name,Amount"), "amount twice"),
    "unquoted comma": (CLEAN.replace("-7.00", "-7,00"), "row 3 has 6 fields"),
    "every row too long": (HEADER + "@1,B1,2025-03-04,1,Müller, Jo\n", "row 2 has 6 fields"),
    "cut short": (CLEAN[:-20], "row 3 has 3 fields"),
    "open quote": (HEADER + '@1,B1,2025-03-04,1,"Müller\n@2,B1,2025-03-04,1,"Jo"\n', "line 2 opens a quote"),
    "cut in a quote": (CLEAN + '@3,B1,2025-03-04,1,"Müller', "line 5 opens a quote"),
    "long line": (CLEAN + "x" * 2_200_000, "limit of 1,048,576 characters"),
    "long key": (CLEAN.replace("@2", "k" * 3000), "key on row 3"),
    "cut archive": (gzip.compress(CLEAN.encode())[:-12], "cannot be read"),
}


def staged(feeds):
    found = {}
    for file, *row in feeds.site.rows(
        "SELECT src_file, book_ref, paid_at, amount, payer_name FROM stg.payments ORDER BY src_file, src_row"
    ):
        found.setdefault(file, []).append(tuple(row))
    return found


def test_ordinary_variants_give_the_rows_of_the_clean_file(feeds):
    for name, text in SAME.items():
        feeds.drop(f"{name}.CSV", text.replace("@", name))
    feeds.site.sync()
    assert feeds.held() == ""
    assert staged(feeds) == dict.fromkeys(SAME, ROWS)
    assert len(feeds.payments()) == 2 * len(SAME)


def test_a_doubtful_file_is_held_with_its_cause_and_without_a_personal_value(feeds):
    for name, (content, *_) in REFUSED.items():
        path = feeds.drop(f"{name}.csv", content)
        if name == "cut archive":
            path.rename(path.with_suffix(".csv.gz"))
    feeds.site.sync()
    messages = {line.split("/")[1].split(".csv")[0]: line for line in feeds.held().splitlines()}
    for name, (_, *phrases) in REFUSED.items():
        assert all(phrase in messages.get(name, "") for phrase in phrases), (name, messages.get(name))
    assert "ller" not in feeds.held()
    assert staged(feeds) == {}


def test_the_setting_that_a_message_names_loads_the_held_file(feeds):
    feeds.drop("old_1.csv", "payment_id;book_ref;paid_at;Сумма\nP1;B1;03/04/25 01:00;1,234\n".encode("cp1251"))
    feeds.drop("new.csv", HEADER + "P2,B1,03/04/2025 01:00,1.5,Иван\n")
    feeds.site.sync()
    assert feeds.payments() == []
    settings = """
date_order: dmy
for_files:
  old_*: {encoding: cp1251, decimal: ".", date_order: mdy, timezone: Europe/Moscow,
          headings: {amount: [Сумма]}, optional: [payer_name]}"""
    feeds.declare("stg.payments", add=settings)
    feeds.site.sync()
    assert feeds.site.rows("SELECT paid_at, src_date::text, amount, payer_name FROM ods.payments ORDER BY 1") == [
        (datetime(2025, 3, 3, 22, tzinfo=UTC), "2025-03-03", 1234, None),
        (datetime(2025, 4, 3, 1, tzinfo=UTC), "2025-04-03", 1.5, "Иван"),
    ]
    feeds.drop("us.csv", HEADER + "P3,B1,03/14/2025,1,\n")
    feeds.site.sync()
    assert "contradicts `date_order: dmy`" in feeds.held()


def test_days_are_those_of_the_warehouses_zone_and_a_personal_value_is_never_quoted(site, monkeypatch):
    monkeypatch.setenv("DWH_TIMEZONE", "Asia/Tokyo")
    feeds = declare_feeds(site)
    feeds.declare("stg.payments", "numeric(12,2),", "numeric(12,2), personal: true,")
    site.define()
    feeds.drop("a.csv", HEADER + "P1,B1,2025-03-04 22:00,1,\nP2,B1,2025-03-04 22:00Z,2,\n")
    feeds.drop("b.csv", priced("7,654", "7"))
    site.sync()
    assert feeds.payments() == [("P1", 4, 1), ("P2", 5, 2)]
    assert "amount on row 2 is ambiguous" in feeds.held()


def test_records_are_whole_wherever_a_block_ends(monkeypatch):
    monkeypatch.setattr(csv_file, "LONGEST_RECORD", 200)
    dice, letters = random.Random(6), 'a ,;\\é"\n'
    rows = [[f"<{''.join(dice.choices(letters, k=dice.randrange(12)))}>" for _ in "ab"] for _ in range(500)]
    text = io.StringIO()
    csv.writer(text).writerows([["a", "b"], *rows])
    blocks = list(records(io.BytesIO(text.getvalue().encode()), "utf-8", {"a": ["a"], "b": ["b"]}, ()))
    assert len(blocks) > 20
    found = [row for block in blocks for row in block.to_pylist()]
    assert found == [{"src_row": n, "a": a, "b": b} for n, (a, b) in enumerate(rows, start=2)]


def test_content_past_the_size_limit_is_refused_as_soon_as_it_is_reached(monkeypatch):
    monkeypatch.setattr(csv_file, "LARGEST_FILE", 1 << 20)
    content = io.BytesIO(b"a\n" + b"1\n" * 5_000_000)
    with pytest.raises(BadFile, match="larger than the limit"):
        list(records(content, "utf-8", {"a": ["a"]}, ()))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("partition: paid_at", "", "either `partition"),
        ("partition: paid_at", "partition: amount", "neither a date nor a timestamp"),
        ("feed: payments", "feed: ../payments", "feed"),
        ("key:", "encoding: ansi2\nkey:", "no encoding"),
        ("key:", "optional: [payment_id]\nkey:", "cannot be optional"),
        ("key:", "headings: {amount: [Paid At]}\nkey:", "could not tell amount from paid_at"),
    ],
)
def test_a_mistake_in_a_feeds_table_file_is_named(tmp_path, monkeypatch, old, new, cause):
    monkeypatch.setenv("DWH_PROJECT", str(tmp_path))
    Feeds(Site(tmp_path, "", "")).declare("stg.payments", old, new)
    with pytest.raises(UsageError, match=cause):
        Project.open()


def read(text, **headings):
    """Returns each record's row and values. A column is given with the other headings that it may have."""
    known = {name: [name, *others] for name, others in headings.items()}
    blocks = records(io.BytesIO(text.encode()), "utf-8-sig", known, ["note"])
    return [tuple(row.values()) for block in blocks for row in block.to_pylist()]


def test_a_column_without_a_heading_is_ignored_like_any_that_is_not_declared():
    expected = [(2, "a", "1"), (3, "b", "2")]
    for text in ("Ref,Total,\na,1,\nb,2,late\n", "Ref,Total,,\na,1,x,y\nb,2,,\n", ",Ref,,Total\n0,a,x,1\n1,b,,2\n"):
        assert read(text, ref=[], total=[]) == expected
    assert read("#,Total,\na,1,\nb,2,late\n", ref=["#"], total=[]) == expected
    with pytest.raises(BadFile, match="row 3 has 4 fields"):
        read("Ref,Total,\na,1,\nb,2,500,\n", ref=[], total=[])


def test_headings_that_differ_in_a_symbol_are_different_columns():
    text = "Margin,Margin %,Margin ($),Total*\n1,2,3,4\n"
    assert read(text, margin=[], share=["Margin %"], cash=["Margin $"], total=[]) == [(2, "1", "2", "3", "4")]
    assert read("Margin %,Margin $\n2,3\n", margin=["Margin $"]) == [(2, "3")]
    assert read("Margin %\n2\n", margin=[]) == read("Margin\n2\n", share=["Margin %"]) == [(2, "2")]
    with pytest.raises(BadFile, match=r"has margin twice, as 'Margin %' and 'Margin \$'.*`headings`"):
        read("Margin %,Margin $\n2,3\n", margin=[])
    with pytest.raises(BadFile, match="lacks margin"):
        read("Ref,Margin %\na,2\n", ref=[], margin=["Margin $"])


def test_a_header_that_comes_again_is_no_record():
    for header in ("Ref,Name,Other", '\ufeff"Ref","Name","Other"', "REF , name,Else", "Ref,Name,Other,", "Ref,Name"):
        text = f"Ref,Name,Other\na,Name,x\n{header}\nRef,b,Other\n"
        assert read(text, ref=[], name=[]) == [(2, "a", "Name"), (4, "Ref", "b")]
    assert read("Ref,Name\na,b,\nRef,Name\nc,d,\n", ref=[], name=[]) == [(2, "a", "b"), (4, "c", "d")]
    assert read("Ref,Name\nRef,a\nRef,Name\n", ref=[]) == [(2, "Ref")]
    for header, row in (("Name,Ref", "d,c"), ("Ref,Name,Note", "c,d,e")):
        with pytest.raises(BadFile, match="row 3 is another header"):
            read(f"Ref,Name\na,b\n{header}\n{row}\n", ref=[], name=[], note=[])
    with pytest.raises(BadFile, match="row 3 is either the header again or a value"):
        read("Word\nword\nWord\n", word=[])


# Each is 4 March 2025, at 22:15 if it has a time.
NATIONAL = {
    "dmy": [
        *("4. 3. 2025", "4.3.2025.", "04.03.25", "04.03.2025 г.", "04.03.2025 r.", "04 03 2025", "4/3-2025", "04032025"),
        *("040325", "04 / 03 / 2025", "4. Mar. 2025", "4th March 2025", "04MAR2025", "Mar. 4th, 2025", "\u200e04/\u200e03/\u200e2025"),
        *("4.3.2025 22.15", "4.3.2025 klo 22.15.00", "04/03/2025 22h15", "04.03.2025, 22:15 Uhr", "4. 3. 2025. 22:15:00,000"),
    ],
    "mdy": ["03042025", "030425", "3 4 2025", "3. 4. 2025", "3-4-25 10:15 p.m.", "Tuesday, March 4, 2025 10:15 PM"],
    "ymd": ["2025. 03. 04.", "2025. 3. 4. 22:15", "25. 3. 4.", "250304", "2025 03 04", "2025年3月4日", "2025년 3월 4일 22:15", "2025-Mar-04"],
}  # fmt: skip


def test_national_spellings_of_a_date_are_read_in_the_order_given(feeds):
    feeds.declare("stg.payments", add="for_files:" + "".join(f"\n  {o}*: {{date_order: {o}}}" for o in NATIONAL))
    expected = {}
    for order, spellings in NATIONAL.items():
        feeds.drop(f"{order}.csv", HEADER + "".join(f'"{order} {one}",B1,"{one}",1,\n' for one in spellings))
        expected |= {f"{order} {one}": f"2025-03-04 {'22:15' if '15' in one else '00:00'}:00+00" for one in spellings}
    feeds.drop("dmy_late.csv", HEADER + "late,B1,20122024,1,\n")
    feeds.drop("unset.csv", HEADER + "P1,B1,04 03 2025,1,\n")
    feeds.site.sync("stg.payments")
    found = dict(feeds.site.rows("SELECT payment_id, paid_at FROM stg.payments"))
    assert found == expected | {"late": "2024-12-20 00:00:00+00"}
    assert "on row 2 is ambiguous" in feeds.held()


def test_one_worker_loads_feeds_whose_columns_differ_in_type(site, monkeypatch):
    monkeypatch.setenv("DWH_WORKERS", "1")
    given = {"integer": "7", "date": "2025-03-04", "numeric": "1.5"}
    for kind, value in given.items():
        header = f"feed: {kind}\nsnapshot: true\nkey: [id]\ncolumns: {{id: text, v: {kind}}}\n*/"
        site.write(f"stg.of_{kind}", shop.table_file(header))
        Feeds(site).drop("all.csv", f"id,v\na,{value}\n", feed=kind)
    site.define()
    site.sync()
    assert {kind: site.value(f"SELECT v FROM stg.of_{kind}") for kind in given} == given
