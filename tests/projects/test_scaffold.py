import pytest

from dwh_assets.project import Project
from resources.errors import UsageError

ODD = """
CREATE SCHEMA "Sales Dept";
CREATE TYPE mood AS ENUM ('ok', 'so, so');
CREATE TYPE pair AS (a integer, b text);
CREATE DOMAIN cents AS numeric(8,2) NOT NULL;
CREATE TABLE "Sales Dept"."Order" (
    "Id" uuid PRIMARY KEY, "select" text, "user" char(3), "no" boolean, "a ""b"": 5% {x}" varchar(5), "Цена" cents,
    tags text[], grid integer[], mood mood, moods mood[], doc json, docb jsonb, blob bytea, blobs bytea[], bits bit(4),
    pair pair, ratio float8, exact numeric, span interval, during tstzrange, at timestamp, cash money, host inet,
    batch_id integer, "created At" date, _seq integer, _id text
);
COMMENT ON TABLE "Sales Dept"."Order" IS E'It''s #1: odd\\n*/\\n{type: numeric(1,2)}';
COMMENT ON COLUMN "Sales Dept"."Order"."select" IS 'type: numeric(10,2), "quoted"';
CREATE TABLE "Sales Dept"."OrderLines" (
    "Order (id)" uuid NOT NULL REFERENCES "Sales Dept"."Order", "group" integer NOT NULL, UNIQUE ("Order (id)", "group")
);
INSERT INTO "Sales Dept"."Order" VALUES (
    md5('1')::uuid, E'a\\tb\\n\\\\N', 'ab', true, 'é"', 1.5, '{"", NULL, "NULL", "a,b"}', '{{1,2},{3,NULL}}', 'so, so',
    '{ok,"so, so"}', '{"a":  1, "a": 2}', '{"b": [null]}', '\\x00ff5c', '{"\\\\x00"}', '1010', (1, 'x y'), 0.1 + 1e-16,
    1.500, '1 mon -2 days', '[2025-01-01,)', 'infinity', 12.34, '10.0.0.1', 7, '2025-03-04'
);
INSERT INTO "Sales Dept"."Order" ("Id", "select", "Цена", tags, blob, docb) VALUES
    (md5('2')::uuid, '', 0, '{}', '', 'null'), (md5('3')::uuid, NULL, 0, NULL, NULL, NULL);
INSERT INTO "Sales Dept"."OrderLines" SELECT "Id", 1 FROM "Sales Dept"."Order";
"""


def names(paths):
    return sorted(path.stem for path in paths if path.parent.name == "stg")


def test_the_catalog_becomes_types_keys_references_and_comments(shop_source, scaffold):
    job = scaffold(days=[("*", "placed_at")])
    catalog = Project.open().catalog
    customers, orders, items = (catalog[f"stg.{name}"].header for name in ("customers", "orders", "items"))
    assert (customers.key, items.key) == (("id",), ("order_id", "line"))
    assert [column.type for column in orders.columns.values()] == ["bigint", "integer", "timestamptz", "text"]
    assert [column.required for column in orders.columns.values()] == ["not_null", False, "not_null", "not_null"]
    assert orders.columns["customer_id"].references == "stg.customers"
    assert (customers.partition, orders.partition, items.dated_through) == (None, "placed_at", "stg.orders")
    assert customers.description == "People who buy: one row each."
    assert catalog["ods.customers"].header.columns["city"].doc == "Where they live, if known"
    [notice] = job.notices
    assert "public.customers (referred_by)" in notice


def test_odd_names_and_types_arrive_intact(site, scaffold, draft):
    site.source(ODD)
    job = scaffold(days=[("*", "created At")])
    assert names(job.written) == ["order", "order_lines"]
    draft()
    site.migrate()
    columns = site.source("""
        SELECT quote_ident(attname) FROM pg_attribute WHERE attrelid = '"Sales Dept"."Order"'::regclass AND attnum > 0
    """)
    texts = ", ".join(f"{name}::text" for (name,) in columns)
    for change in ("SELECT 1", """UPDATE "Sales Dept"."Order" SET "select" = CASE WHEN "select" IS NULL THEN '' END"""):
        site.source(change)
        site.sync()
        renamed = texts.replace("batch_id", "source_batch_id").replace("_seq", "source__seq")
        loaded = site.rows(f"SELECT {renamed} FROM ods.order ORDER BY 1")
        assert loaded == site.source(f'SELECT {texts} FROM "Sales Dept"."Order" ORDER BY 1')
    assert site.value("SELECT count(*) FROM ods.order_lines") == 3
    types = "SELECT pg_typeof(tags)::text, pg_typeof(docb)::text, pg_typeof(blob)::text FROM ods.order"
    assert site.rows(types)[0] == ("text[]", "jsonb", "bytea")
    assert not any(outcome.results for outcome in site.run(audit=True).values())


def test_tables_are_picked_by_name_or_pattern_and_never_overwritten(shop_source, scaffold):
    assert names(scaffold(tables=["public.*"], excluded=["it*", "ORDERS"]).written) == ["customers"]
    path = shop_source.folder / "sql/stg/customers.sql"
    edited = path.read_text().replace("People", "Firms")
    path.write_text(edited)
    job = scaffold()
    assert (names(job.written), job.kept, path.read_text()) == (["items", "orders"], [path], edited)
    assert Project.open().catalog["stg.orders"].reads == ("stg.customers",)


def test_a_taken_name_gets_its_schema_or_source_in_front(shop_source, scaffold):
    shop_source.source(
        'CREATE SCHEMA zed; CREATE TABLE zed.customers (id int PRIMARY KEY); CREATE TABLE "Счёт" (id int PRIMARY KEY)'
    )
    job = scaffold(excluded=["orders", "items"])
    assert names(job.written) == ["customers", "zed_customers"]
    assert "--name public.Счёт=NAME" in job.notices[0]
    again = scaffold("bookings", tables=["public.customers", "Счёт"], names=[("Счёт", "invoices")])
    assert names(again.written) == ["bookings_customers", "invoices"]


def test_a_table_without_a_key_keeps_its_equal_rows(site, scaffold):
    site.source(
        "CREATE TABLE visits (day date, page text); INSERT INTO visits VALUES ('2025-03-03', NULL), ('2025-03-03', NULL)"
    )
    scaffold(days=[("*", "day")])
    site.define()
    for change in ("INSERT INTO visits SELECT * FROM visits", "UPDATE visits SET page = 'a' WHERE ctid = '(0,1)'"):
        site.source(change)
        site.sync()
        assert site.rows("SELECT day, page FROM ods.visits ORDER BY 2") == site.source("TABLE visits ORDER BY 2")


def test_a_table_without_a_key_has_no_history_until_it_is_given_one(site, scaffold):
    site.source("CREATE TABLE clicks (at timestamptz, page text UNIQUE); CREATE VIEW pages AS SELECT page FROM clicks")
    (site.folder / "sql").mkdir(exist_ok=True)
    refusal = site.dwh("scaffold", "shop", "--history", "clicks", status=2).stderr
    assert "public.clicks is left out: it has no primary key" in refusal
    assert "--key public.clicks=COLUMN" in refusal
    assert names(scaffold(keys=[("clicks", "at, page"), ("pages", "page")]).written) == ["clicks", "pages"]
    assert Project.open().catalog["ods.clicks"].key == ("at", "page")


def test_cycles_partitions_and_references_to_other_columns_load(site, scaffold, draft):
    site.source("""
        CREATE TABLE teams (id int PRIMARY KEY, code text UNIQUE, lead int);
        CREATE TABLE staff (id int PRIMARY KEY, team text REFERENCES teams (code)) PARTITION BY HASH (id);
        CREATE TABLE staff_0 PARTITION OF staff FOR VALUES WITH (MODULUS 1, REMAINDER 0);
        CREATE TABLE desks (id int, team text REFERENCES teams (code), PRIMARY KEY (id) INCLUDE (team));
        ALTER TABLE teams ADD FOREIGN KEY (lead) REFERENCES staff;
        INSERT INTO teams VALUES (1, 'a', NULL); INSERT INTO staff VALUES (1, 'a'), (2, NULL);
        INSERT INTO desks VALUES (1, 'a'), (2, NULL); UPDATE teams SET lead = 1;
    """)
    job = scaffold()
    assert names(job.written) == ["desks", "staff", "teams"]
    assert ["cycle" in notice for notice in job.notices] == [True]
    draft()
    site.migrate()
    assert "no_orphans" in site.sync()["stg.desks"].checks
    assert site.rows("SELECT id, team FROM ods.staff ORDER BY 1") == [(1, "a"), (2, None)]
    assert site.value("SELECT count(*) FROM ods.desks") == 2


def test_a_wish_that_cannot_be_met_writes_nothing(shop_source, scaffold):
    for wishes, cause in [
        ({"tables": ["ordres"]}, "No table of source shop matches ordres. It has: public.customers"),
        ({"excluded": ["*"]}, "No table of source shop is left"),
        ({"days": [("orders", "status")]}, "no date or timestamp column status in orders"),
        ({"keys": [("orders", "number")]}, "public.orders has no column number"),
        ({"source": "crm"}, "DWH_CRM_DSN is not set"),
        ({"source": "postgresql://me:secret@db/shop"}, "^A source's name is a word"),
    ]:
        with pytest.raises(UsageError, match=cause) as refusal:
            scaffold(**wishes)
        assert "secret" not in str(refusal.value)
    assert not list((shop_source.folder / "sql").iterdir())


def test_a_column_whose_name_looks_personal_is_marked(site, scaffold):
    site.source('CREATE TABLE people (id integer PRIMARY KEY, "E-Mail" text, last_name text, status text)')
    assert scaffold().personal == ["stg.people.E-Mail", "stg.people.last_name"]
    catalog = Project.open().catalog
    assert catalog.personal(catalog["ods.people"]) == {"E-Mail", "last_name"}


def test_a_child_with_columns_of_its_own_gets_a_table_of_its_own(site, scaffold, draft):
    site.source("""
        CREATE TABLE cities (id int PRIMARY KEY, people int);
        CREATE TABLE old_cities () INHERITS (cities);
        CREATE TABLE capitals (state text) INHERITS (old_cities);
        CREATE TABLE old_capitals () INHERITS (capitals);
        INSERT INTO cities VALUES (1, 10); INSERT INTO old_cities VALUES (2, 20);
        INSERT INTO capitals VALUES (3, 30, 'NO'); INSERT INTO old_capitals VALUES (4, 40, 'SE');
    """)
    [notice] = scaffold(tables=["cities"]).notices
    assert "public.capitals inherits from public.cities, and its own columns (state) are not loaded" in notice
    job = scaffold()
    assert (names(job.written), job.notices) == (["capitals"], [])
    draft()
    site.migrate()
    site.sync()
    assert site.rows("SELECT id, people, state FROM ods.capitals ORDER BY 1") == [(3, 30, "NO"), (4, 40, "SE")]
    assert site.rows("SELECT id, people FROM ods.cities ORDER BY 1") == site.source("TABLE cities ORDER BY 1")


def test_a_foreign_key_on_partitions_is_a_reference_if_all_have_it_and_a_notice_if_not(site, scaffold):
    site.source("""
        CREATE TABLE shops (id int PRIMARY KEY) PARTITION BY RANGE (id);
        CREATE TABLE shops_0 PARTITION OF shops DEFAULT;
        CREATE TABLE staff (id int PRIMARY KEY);
        CREATE TABLE sales (id int PRIMARY KEY, shop int, seller int, depot int REFERENCES shops_0) PARTITION BY RANGE (id);
        CREATE TABLE sales_0 PARTITION OF sales FOR VALUES FROM (0) TO (10) PARTITION BY RANGE (id);
        CREATE TABLE sales_00 PARTITION OF sales_0 (shop REFERENCES shops, seller REFERENCES staff) DEFAULT;
        CREATE TABLE sales_1 (depot int, seller int, shop int REFERENCES shops, id int NOT NULL);
        ALTER TABLE sales ATTACH PARTITION sales_1 DEFAULT;
        CREATE TABLE visits (id int PRIMARY KEY, shop int, guide int REFERENCES staff);
        CREATE TABLE visits_0 (FOREIGN KEY (shop) REFERENCES shops) INHERITS (visits);
    """)
    notices = scaffold().notices
    catalog = Project.open().catalog
    found = {
        (name, *one.columns, one.table) for name in ("sales", "visits") for one in catalog[f"stg.{name}"].references
    }
    assert found == {("sales", "shop", "stg.shops"), ("sales", "depot", "stg.shops"), ("visits", "shop", "stg.shops")}
    assert [notice.partition(":")[0] for notice in notices] == ["public.sales (seller)", "public.visits (guide)"]
    assert all("not every partition" in notice for notice in notices)


def test_a_csv_file_becomes_a_typed_feed(site, scaffold):
    file = site.folder / "Price List.csv"
    file.write_text(
        "Region;Item No;Zip;Net Price;Since;Active;Batch ID\nN;9;01067;9.50;2025-03-03;true;\nN;10;10115;10;;false;x\n"
    )
    assert "sql/stg/price_list.sql" in site.dwh("scaffold", file).stdout
    assert "is taken" in site.dwh("scaffold", file, status=2).stderr
    site.define(
        dm__prices="SELECT max(item_no), min(zip), sum(net_price), count(since + 1), bool_or(active), max(source_batch_id) FROM stg.price_list"
    )
    site.sync()
    assert Project.open().catalog["stg.price_list"].key == ("region", "item_no")
    assert site.rows("SELECT max, min, sum::text, count, bool_or, max_2 FROM dm.prices") == [
        (10, "01067", "19.50", 1, True, "x")
    ]
