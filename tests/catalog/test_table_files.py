import pytest

from dwh_assets.catalog.checks import checks_of
from dwh_assets.catalog.project import load_catalog
from resources.errors import UsageError
from tests import shop


def write_shop(folder, table="", old="", new=""):
    for name, text in shop.TABLES.items():
        path = folder / "sql" / (name.replace("__", "/") + ".sql")
        path.parent.mkdir(parents=True, exist_ok=True)
        text = shop.table_file(text)
        assert name != table or old in text
        path.write_text(text.replace(old, new) if name == table else text)
    return folder


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("partition:", "partiton:", "unknown header key partiton (did you mean partition?)"),
        ("key: [day]", "key: [date]", "key names date, which is not a column"),
        ("key: [day]", "key: [day]\nkey: [revenue]", "the header has key twice"),
        ("key: [day]", "key: [day", "bad YAML on line 6"),
        (", sum(price) AS revenue", "", "the SELECT does not return the column revenue"),
        ("sum(price)", "sum(cost)", "reads cost, which is not in ods.items"),
        ("sum(price)", "sum(price", "bad SQL on line 8"),
        ("GROUP BY day", "GROUP BY day; DROP TABLE ods.items", "exactly one SELECT"),
        ("ods.items", "ods.itmes", "it reads ods.itmes, which has no table file"),
        ("ods.items", "dm.daily", "cycle: dm.daily -> dm.daily"),
        ("revenue: numeric", "revenue: varchar(5)", "write text, not varchar(5)"),
        ("revenue: numeric", "revenue: 'int); DROP TABLE x'", "is not a type"),
        ("day: date", "day: timestamptz", "not of type date"),
        ("key:", "checks: {sane: revnue > 0}\nkey:", "checks.sane names revnue"),
        ("key:", "checks: {sane: SELECT 1 AS x FROM dm.daily}\nkey:", "checks.sane must return day"),
        ("key:", "on_failure: {sane: warn}\nkey:", "on_failure names sane"),
        ("key:", "on_failure: {unique_key: warn}\nkey:", "unique_key always blocks"),
    ],
)
def test_a_mistake_is_reported_with_its_file_and_cause(tmp_path, old, new, cause):
    with pytest.raises(UsageError) as raised:
        load_catalog(write_shop(tmp_path, "dm__daily", old, new))
    assert str(raised.value).startswith("sql/dm/daily.sql: ")
    assert cause in str(raised.value)


@pytest.mark.parametrize(
    "saved",
    [lambda text: "\ufeff" + text, lambda text: text.replace("\n", "\r\n"), lambda text: f"\n{text};\n-- The end"],
)
def test_a_file_as_people_save_it_reads_the_same(tmp_path, saved):
    clean = load_catalog(write_shop(tmp_path))["dm.daily"]
    clean.path.write_bytes(saved(clean.path.read_text()).encode())
    table = load_catalog(tmp_path)["dm.daily"]
    assert (table.header, table.inputs, table.version) == (clean.header, ("ods.items",), clean.version)


def test_a_layer_may_have_a_folder_per_domain(tmp_path):
    write_shop(tmp_path)
    (tmp_path / "sql/dm/sales").mkdir()
    (tmp_path / "sql/dm/daily.sql").rename(tmp_path / "sql/dm/sales/daily.sql")
    assert load_catalog(tmp_path)["dm.daily"].path.parent.name == "sales"


def test_checks_derive_from_the_declaration(tmp_path):
    catalog = load_catalog(tmp_path)
    assert {check.name: check.on_failure for check in checks_of(catalog["fact.flight_sales"], catalog)} == {
        "unique_key": "block",
        "required_values": "block",
        "no_orphans": "block",
        "no_stand_in_keys": "block",
        "keys_have_arrived": "warn",
        "even_distribution": "warn",
        "values_cast": "block",
        "same_keys": "block",
        "matches_select": "block",
    }
    assert catalog.calendar("fact.flight_sales") == "stg.bookings"
    assert catalog.calendar("dm.airport_traffic") == "stg.flights"


def test_all_files_with_follows_are_refused_in_one_message(tmp_path):
    for path in write_shop(tmp_path).glob("sql/ods/*.sql"):
        path.write_text(path.read_text().replace("key:", "follows: {stg.orders: [id]}\nkey:"))
    with pytest.raises(UsageError) as refusal:
        load_catalog(tmp_path)
    assert [line.partition(" and its")[0] for line in str(refusal.value).splitlines()] == [
        "sql/ods/items.sql: delete `follows`",
        "sql/ods/orders.sql: delete `follows`",
    ]
