import json
import random
from collections import Counter
from decimal import Decimal

import pytest

from dwh_assets.loading.inputs.messages.parser import UsualLine, parser_of
from resources.clickhouse.session import ClickHouse
from resources.errors import UsageError
from resources.settings import Settings
from tests.clickhouse.feeds import EVENT, EVENTS, MESSAGES, ORDER, Feeds, event, write_draft, written

NOT_OBJECTS = ["[1, 2]", "null", "7", '"text"', "{", event(1) + " x", event(1)[:-1], "{1: 2.5}", '{"url": 01.5}']
BAD_EVENTS = {
    "event_id": ["1.9", "1.0", "9007199254740993.0", "1e3", "true", '"5"', "-1", str(2**64), "null", "[1]", "1e999"],
    "event_time": [
        *('"2025-02-30T00:00:00Z"', '"2025-03-04T10:00:00"', '"2025-03-04"', '"1899-12-31T00:00:00Z"', "1741082400"),
        *('"9999-01-01T00:00:00Z"', '"2025-03-04T24:00:00Z"', '"2025-03-04T10:00:00.0000000001Z"', '""'),
    ],
    "url": ["5", "5.5", "false", '{"a": 1}', '""', '"  "', "null"],
    "referer": ["5", "[]"],
}
BAD_ORDERS = {
    "total": ['"1.005"', "1.005", "19.9999999999999999999", "1e2", '"1,50"', '"NaN"', '""', '"."', "1" + "0" * 16],
    "user_id": [str(2**63), str(-(2**63) - 1)],
    "items": ['"[]"', "{}", "null"],
    "snapshot_date": ['"2025-02-30"', '"1969-12-31"', '"2150-01-01"', '"2025-03-01T10:00:00Z"', "20250301"],
}


def test_each_bad_line_is_rejected_with_its_class_and_field(feeds):
    expected = {}
    for source, message, bad in (("event", EVENT, BAD_EVENTS), ("order", ORDER, BAD_ORDERS)):
        cases = dict.fromkeys(NOT_OBJECTS, ("not_an_object", ""))
        cases["{}"] = ("keyset_mismatch", next(iter(message)))
        for key in message:
            # A missing key is named before an invalid one.
            rest = {name: None for name in message if name != key}
            cases[json.dumps(rest)] = cases[json.dumps({n: message[n] for n in rest})] = ("keyset_mismatch", key)
        cases |= {written(message, key, text): ("field_invalid", key) for key, texts in bad.items() for text in texts}
        feeds.land(f"{source}s/bad.jsonl", cases)
        expected[source] = cases
    feeds.site.sync(MESSAGES)
    for source, cases in expected.items():
        found = feeds.rows(f"SELECT raw_text, error_class, field FROM ods.{source}_errors_dist ORDER BY line_no")
        assert found == [(line, *fault) for line, fault in cases.items()]
        assert feeds.column(f"SELECT count() FROM ods.{source}_v") == [0]


def test_an_offset_may_be_written_without_its_colon_or_its_minutes(feeds):
    moments = ["15:30:00+0530", "06:30:00.000-0330", "13:00:00+03", "09:00:00-01", "10:00:00+0000", "13:00:00+030"]
    feeds.land("events/a.jsonl", [event(n, event_time=f"2025-03-04T{text}") for n, text in enumerate(moments)])
    feeds.site.sync(EVENTS)
    assert feeds.column("SELECT toString(event_time) FROM ods.event_v") == ["2025-03-04 10:00:00.000000000"] * 5
    assert feeds.rejects() == [("a.jsonl", 6, "field_invalid", "event_time")]


def test_values_arrive_exactly(feeds):
    url = "/a?q='1.5'\\ \"é\"\n\t✈ 2e5"
    feeds.land(
        "events/a.jsonl",
        [
            event(2**64 - 1, url=url, event_time="2025-03-04t13:00:00.123456789+03:00", referer=None),
            event(0, url=url, event_time="1900-01-01 00:00:00z", referer="", score=1.5, extra={"a": [1]}),
        ],
    )
    items = '[{"price":0.10000000000000000001,"n":123456789012345678901,"s":"1.5"},2.50]'
    totals = {"a": "9999999999999999.99", "b": '"-0.10"', "c": "7", "d": "1.500", "e": "0.07"}
    lines = [written(ORDER | {"order_id": name}, "total", text) for name, text in totals.items()]
    feeds.land("orders/a.jsonl", [*lines, written(ORDER | {"order_id": "f"}, "items", items)])
    outcomes = feeds.site.sync(MESSAGES)
    assert feeds.rows("SELECT event_id, url, toString(event_time), referer FROM ods.event_v ORDER BY 1") == [
        (0, url, "1900-01-01 00:00:00.000000000", ""),
        (2**64 - 1, url, "2025-03-04 10:00:00.123456789", None),
    ]
    assert feeds.rows("SELECT order_id, total, items FROM ods.order_v ORDER BY 1") == [
        *((name, Decimal(text.strip('"')), "[]") for name, text in totals.items()),
        ("f", Decimal("10.5"), items),
    ]
    [warning] = outcomes["ods.event"].results
    assert (warning.status, warning.finding.check.name) == ("warned", "keys_are_known")
    assert "'score'" in warning.message
    assert "'extra'" in warning.message
    # No rejects at all: an empty summary over empty sources passes.
    assert feeds.summary() == {}
    assert feeds.faults(MESSAGES) == []


@pytest.mark.parametrize(("space", "last"), [("", "note"), (" ", "name"), ("", "score")])
def test_the_pattern_of_the_usual_line_changes_no_verdict(site, space, last):
    taps = Feeds(site)
    types = {"id": "UInt64", "size": "Nullable(Int8)", "ok": "Bool", "seen": "Nullable(Bool)", "due": "Decimal(9, 2)"}
    types |= {"from": "Nullable(String)", "name": "String", "note": "Nullable(String)"}
    taps.declare_taps(", ".join(f"{key}: {kind!r}" for key, kind in types.items() if key != "id"))
    sound = dict.fromkeys(types, '"a"') | {"id": "7", "size": "-3", "ok": "true", "seen": "null", "due": '"1.5"'}
    if last == "score":
        sound |= {"log.tag": '"t"', "is-new": "false", "score": "0.5"}
    sound[last] = sound.pop(last)
    usual = UsualLine(list(sound), bool(space), [value[0] for value in sound.values()])
    values = ["null", "nul", "1", "1.0", "1e999", "9" * 20, "01", "true", "f", "[]", '{"a":1}']
    values += ['"5"', '"a,b"', '"a\\"', '"\\""', '"\xff"', r'"\ud83d"', r'"\ud83d\ude00"']
    marks = ['"', "\\", ",", "}", "{", " ", ',"x":1', '\\",', '"id":', "n"]
    chance, lines = random.Random(9), []
    for _ in range(5000):
        message = sound | {chance.choice(list(sound)): chance.choice(values)}
        line = "{" + f",{space}".join(f'"{key}":{space}{value}' for key, value in message.items()) + "}"
        for place in chance.sample(range(len(line)), chance.randrange(3)):
            line = line[:place] + chance.choice(marks) + line[place + chance.randrange(2) :]
        lines.append(line)
    path = taps.land("lines.txt", "\n".join(lines).encode("latin-1"))
    rows = f"(SELECT '' AS file_name, 0 AS line_no, 0 AS _load_ts, line AS raw_text FROM file('{path}', LineAsString))"
    table = taps.project.catalog["ods.taps"]
    general, quick = parser_of(table, rows, None), parser_of(table, rows, usual)
    assert quick.count("match(") > general.count("match(")
    with ClickHouse(Settings.load()).session({"min_count_to_compile_regular_expression": "0"}) as session:
        # The values of a rejected line are never read.
        expected, found = (
            Counter(repr(row[-4:-1] if row[-4] else row) for row in session.rows(select)) for select in (general, quick)
        )
    assert found == expected
    assert sum(count for row, count in found.items() if row.startswith("(7, ")) > 200


def test_any_json_key_can_be_declared(site):
    taps = Feeds(site)
    names = [
        "@timestamp",
        "log.level",
        "_meta",
        "_key",
        "_content",
        "a b",
        "é",
        "1",
        "null",
        "x`y",
        'q"\\',
        "(a|b)*",
        "%s {x}",
    ]
    keys = dict(zip(names, names, strict=True)) | {"part": "_part", "stamp": "_load_ts", "nameless": ""}
    declared = (f"{json.dumps(name)}: {{type: String, json_key: {json.dumps(key)}}}" for name, key in keys.items())
    taps.declare_taps(", ".join([*(f"{json.dumps(name)}: String" for name in names), *list(declared)[len(names) :]]))
    file = site.folder / "sql/ods/taps.sql"
    file.write_text(file.read_text().replace("key: [id]", 'key: [log.level, _key, id], latest: ["@timestamp"]'))
    write_draft(site)
    site.migrate()
    message = {key: f"of {name}" for name, key in keys.items()}
    lookalike = {key.replace("log.", "log_"): value for key, value in message.items()}
    lines = [message | {"id": 1}, message | {"id": 2, "more": [1.5]}, lookalike | {"id": 3}, message | {"id": 1}]
    taps.land("taps/a.jsonl", [json.dumps(line, ensure_ascii=line["id"] == 2) for line in lines])
    [warning] = site.sync()["ods.taps"].results
    assert "'more' is no declared key" in warning.message
    site.run(days=taps.column("SELECT DISTINCT toDate(_load_ts) FROM ods.taps_v"))
    found = taps.rows("SELECT * EXCEPT (_file_name, _line_no, _load_id, _load_ts) FROM ods.taps_v ORDER BY id")
    assert found == [(1, *message.values()), (2, *message.values())]
    assert taps.rejects("taps") == [("a.jsonl", 3, "keyset_mismatch", "log.level")]
    assert taps.faults() == []


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ("_load_ts: String", "give it another name, and add json_key: '_load_ts'"),
        ("_part: String", "give it another name, and add json_key: '_part'"),
        ("file: String, file.size: UInt8", "add json_key: 'file.size'"),
        ("other: {type: String, json_key: id}", "another column also reads the key 'id'"),
        ("note: {type: Nullable(String), required: not_null}", "required contradicts"),
    ],
)
def test_a_contract_that_cannot_work_is_refused_when_its_file_is_read(site, columns, cause):
    Feeds(site).declare_taps(columns)
    with pytest.raises(UsageError, match=cause):
        site.migrate()


def test_a_required_string_may_allow_blank_text(site):
    taps = Feeds(site)
    taps.declare_taps("note: {type: String, required: not_null}")
    write_draft(site)
    site.migrate()
    notes = [{"note": ""}, {"note": " "}, {"note": "", "more": []}, {"note": None}, {}]
    taps.land("taps/a.jsonl", [json.dumps({"id": n} | note) for n, note in enumerate(notes)])
    site.sync()
    assert taps.rows("SELECT id, note FROM ods.taps_v ORDER BY id") == [(0, ""), (1, " "), (2, "")]
    assert [reject[2] for reject in taps.rejects("taps")] == ["field_invalid", "keyset_mismatch"]


@pytest.mark.parametrize("many_lines", [1, 10**6])
def test_half_a_surrogate_pair_rejects_a_line_only_in_a_declared_value(feeds, monkeypatch, many_lines):
    monkeypatch.setattr("dwh_assets.loading.inputs.messages.parse._MANY_LINES", many_lines)
    url = "/😀\\ud800"
    texts = ["fine", "cut \ud83d", "\ude00", "\ude00\ud83d", "\ud83d😀", "\\\ud83d", ["\ud83d", 1.5], {"\ud83d": 1}]
    good = [event(n, url=url, agent=text) for n, text in enumerate(texts)]
    good += [event(8, url=url, **{"\ud83d": 1}), event(9, url=url, agent="\ud83d").replace("ud83d", "uD83D")]
    bad = [event(10, url="\ud83d"), event(11, referer="\ude00", agent="x"), event(12, agent="\ud83d")[:-1]]
    feeds.land("events/a.jsonl", [*good, *bad])
    feeds.site.sync(MESSAGES)
    assert feeds.rows("SELECT event_id, url FROM ods.event_v ORDER BY 1") == [(n, url) for n in range(10)]
    faults = [reject[2:] for reject in feeds.rejects()]
    assert faults == [("field_invalid", "url"), ("field_invalid", "referer"), ("not_an_object", "")]
