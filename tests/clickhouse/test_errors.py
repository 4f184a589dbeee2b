import sys

import pytest
from dagster._utils.error import serializable_error_info_from_exc_info

from resources.clickhouse import adhoc
from resources.clickhouse.session import ClickHouse, ClickHouseError
from resources.errors import UsageError
from resources.settings import Settings

# The statements hold the value in hex, so that only the engine can put it into a message.
SECRET = f"materialize(unhex('{b'alice'.hex()}'))"
LEAKS = [
    f"SELECT toInt32({SECRET})",
    f"SELECT toDate({SECRET} || '-01-01')",
    f"SELECT toUUID({SECRET})",
    f"SELECT toIPv4({SECRET})",
    f"SELECT CAST({SECRET}, 'Enum8(''a'' = 1)')",
    f"SELECT toInt8({SECRET} || ' (UNKNOWN_TABLE) DB::Exception: ' || {SECRET})",
    "SELECT accurateCast(materialize(79 * 1000000 + 161234), 'Int8')",
    # This one fails after the first rows have been sent.
    f"SELECT toInt8(if(number < 150000, '1', {SECRET})) FROM numbers(200000)",
    f"SELECT * FROM format(TabSeparated, 'a String, b Int8', unhex('{(b'alice' + bytes([9]) + b'alice').hex()}'))",
]


@pytest.fixture(params=["embedded", "server"])
def engine(request, tmp_path, monkeypatch):
    monkeypatch.setenv("DWH_PROJECT", str(tmp_path))
    for name, value in (request.getfixturevalue("cluster_settings") if request.param == "server" else {}).items():
        monkeypatch.setenv(name, value)
    return ClickHouse(Settings.load())


def test_no_value_reaches_the_message_the_terminal_or_dagsters_log(engine, capfd):
    with engine.session() as session:
        for statement in LEAKS:
            with pytest.raises(UsageError, match=r"(?i)alice|79161234"):
                adhoc.ask(engine, statement, write=False)
            try:
                session.rows(statement)
            except ClickHouseError:
                logged = serializable_error_info_from_exc_info(sys.exc_info()).to_string()
            assert "dwh query --clickhouse" in logged
            assert "alice" not in logged.lower()
            assert "79161234" not in logged
    assert "alice" not in "".join(capfd.readouterr())


def test_an_error_still_says_what_is_wrong(engine):
    with engine.session() as session:
        with pytest.raises(ClickHouseError, match="CANNOT_PARSE_TEXT in the function toInt32"):
            session.rows(LEAKS[0])
        with pytest.raises(ClickHouseError, match=r"Unknown .*identifier .nope"):
            session.rows("SELECT nope")
