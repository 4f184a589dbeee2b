from datetime import date

from dwh_assets.alerts import send_alerts
from dwh_assets.loading.run.turn import take_turn
from dwh_assets.project import Project
from dwh_assets.report.content import read_content
from dwh_assets.report.page import render
from dwh_assets.upkeep.acceptance import accept_held
from tests.report.shop import BUYER

MARKUP = """</script><img src=x onerror=alert(1)><b>'"&amp;"""


def cells(rows):
    return [[cell.strip() for cell in row.locator("td").all_text_contents()] for row in rows.all()]


def states(page):
    """What the heat map draws, other than empty days."""
    drawn = page.evaluate("""() => {
        const {data: [map], layout} = document.getElementById("heat-map");
        return map.z.flatMap((row, y) => row.map((z, x) => [layout.yaxis.ticktext[y], map.x[x], grid.states[z]]));
    }""")
    return {(table, day): state for table, day, state in drawn if state not in ("empty", None)}


def cell_at(page, day, row):
    page.locator("#heat-map").scroll_into_view_if_needed()
    where = """([day, row]) => {
        const map = document.getElementById("heat-map"), box = map.getBoundingClientRect();
        const {xaxis: x, yaxis: y} = map._fullLayout;
        return [box.x + x._offset + x.d2p(day), box.y + y._offset + y.d2p(row)];
    }"""
    return page.evaluate(where, [day, row])


def test_a_warehouse_that_was_never_loaded_is_not_called_sound(site, look_at_report):
    site.migrate()
    page = look_at_report()
    assert page.inner_text("h1") == "Nothing has been loaded yet"
    assert "stg.bookings" in page.inner_text("#now")


def test_faults_come_first_with_their_rows_and_the_sql_that_finds_them(shop, look_at_report):
    shop.source(
        "UPDATE orders SET region = ' ' WHERE id = 1; UPDATE orders SET amount = -5 WHERE id = 4;"
        "UPDATE orders SET amount = 700 WHERE id = 5; INSERT INTO orders SELECT 7, day, region, buyer, 1, note"
        " FROM orders WHERE id = 2"
    )
    shop.sync()
    shop.run(audit=True)
    page = look_at_report()

    assert page.inner_text("h1") == "2 tables are failing"
    assert (page.inner_text("#held"), page.inner_text("#waiting")) == ("2", "3")
    assert [row[:4] for row in cells(page.locator("#now > table:first-of-type tbody tr"))] == [
        ["held", "stg.orders", "required_valuesstructural", "2025-03-03"],
        ["held", "ods.orderssales-team", "amount_is_positivebusiness rule", "2025-03-04"],
        ["warned", "ods.orderssales-team", "amount_is_modestbusiness rule", "2025-04-01"],
    ]
    assert states(page) == {
        (table, day): state
        for table, row in {
            "stg.orders": ("held", "loaded", "loaded"),
            "ods.orders": ("waiting", "held", "warned"),
            "dm.sales": ("waiting", "waiting", "loaded"),
        }.items()
        for day, state in zip(("2025-03-03", "2025-03-04", "2025-04-01"), row, strict=True)
    }
    assert page.evaluate("document.getElementById('volume').data.slice(0, 2).map(line => line.y[0])") == [2, 3]

    for article, database, ask, key in (
        ("#problem-1", "the source shop", shop.source, "1"),
        ("#problem-2", "the warehouse", shop.rows, 4),
    ):
        assert f"on {database}" in page.text_content(article)
        assert [row[2] for row in ask(page.text_content(f"{article} pre"))] == [key]
    assert cells(page.locator("#problem-2 tbody tr")) == [["4", "2025-03-04", "south", "***", "-5.00", "1"]]
    assert BUYER not in page.content()

    x, y = cell_at(page, "2025-03-04", 1)
    page.mouse.move(x, y)
    assert "amount_is_positive" in page.text_content(".hovertext")
    page.mouse.click(x, y)
    page.wait_for_selector("#problem-2:target")


def test_a_difference_is_followed_from_month_to_day_to_part_and_values_stay_text(shop, look_at_report):
    shop.source("UPDATE orders SET region = %s, note = %s WHERE id = 3", MARKUP, MARKUP)
    shop.sync()
    shop.rows("DELETE FROM dm.sales WHERE region = %s", MARKUP)
    shop.rows("UPDATE dm.sales SET amount = 30 WHERE day = '2025-03-04'")
    shop.run(audit=True)
    page = look_at_report()

    page.click(".drill button:text('2025-03')")
    page.click(".drill button:text('2025-03-04')")
    # The two differences cancel out, in the day and in the month.
    assert cells(page.locator(".drill tbody tr")) == [
        ["2025-03", "60.00", "60.00", "", "", "2", ""],
        ["2025-03-03", "30.00", "30.00", "", "", "", ""],
        ["2025-03-04", "30.00", "30.00", "", "", "2", ""],
        [MARKUP, "no row", "10.00", "-10.00", "-100.00%", "1", ""],
        ["south", "30.00", "20.00", "+10.00", "+50.00%", "1", ""],
        ["2025-04", "30.00", "30.00", "", "", "", ""],
    ]
    assert len(shop.rows(page.text_content(".comparison pre"))) == 2
    assert states(page)["dm.sales", "2025-03-04"] == "failed audit"
    assert MARKUP in page.inner_text("#now")
    assert MARKUP in page.inner_text("#failing-rows .sample")
    assert page.locator("img").count() == 0


def test_what_is_merely_due_is_told_from_what_is_wrong(shop):
    shop.source("UPDATE orders SET amount = 15 WHERE id = 1")
    shop.run(audit=True)
    content = read_content(Project.open())
    [total] = [comparison.total for comparison in content.comparisons]
    assert (total.warehouse, total.source, total.differing, total.due) == (90, 95, 1, 1)
    assert (content.failing_tables, content.problems) == (set(), [])


def test_errors_rejects_acceptances_and_past_findings_are_listed(shop, look_at_report):
    shop.source("UPDATE orders SET amount = -5 WHERE id IN (1, 3); UPDATE orders SET amount = 9500 WHERE id = 5")
    shop.sync()
    project = Project.open()
    accept_held(project, "ods.orders", [date(2025, 3, 3)], MARKUP)
    shop.source("UPDATE orders SET amount = 10 WHERE id = 3")
    shop.sync()
    with take_turn(project.catalog, project.engines) as turn:
        send_alerts(turn, {"dm.sales": "dm.sales: the disk is full"})
        page = look_at_report()

    assert page.inner_text("h1") == "1 table is failing"
    assert cells(page.locator("#now tbody tr"))[0][::4] == ["error", "dm.sales: the disk is full"]
    assert cells(page.locator("#rejects tbody tr")) == [
        ["ods.orders", "amount_is_plausible", "", "", "1", "2025-04-01", ""]
    ]
    [accepted], [past] = (cells(page.locator(f"#{section} tbody tr")) for section in ("acceptances", "history"))
    assert accepted[:4] == ["ods.orders", "amount_is_positive", "2025-03-03", MARKUP]
    assert past[:4] == ["ods.orders", "amount_is_positive", "failed", "2025-03-04"]
    assert BUYER not in page.content()


def test_stray_dates_do_not_stretch_the_map_or_go_missing(shop):
    shop.source("INSERT INTO orders VALUES (8, NULL, '', '', 1, ''), (9, '9000-01-01', 'east', '', 1, '')")
    shop.sync()
    content = read_content(Project.open())
    staged = content.grid.tables[0]
    assert content.grid.first_day == "2025-03-03"
    assert content.grid.days <= (date.today() - date(2025, 3, 3)).days + 92
    assert (content.grid.states[staged.states[-1]], staged.rows[-1]) == ("held", 1)
    assert "stg.orders, rows without a day" in render(content)


def test_the_page_stays_small_when_every_part_differs(shop):
    sound = len(render(read_content(Project.open())))
    shop.rows(
        "INSERT INTO dq.comparisons (table_name, check_name, day, part, measure, warehouse, source, is_due, batch_id)"
        " SELECT 'dm.sales', 'matches_source', DATE '2026-01-01' + n % 100, 'part ' || n, 'amount', n, 0, false,"
        " md5('')::uuid FROM generate_series(1, 50000) AS n"
    )
    content = read_content(Project.open())
    first_day = content.comparisons[0].total.lines[2].lines[0]
    assert (first_day.name, first_day.differing, first_day.warehouse) == ("2026-01-01", 500, sum(range(0, 50001, 100)))
    assert [part.name for part in first_day.lines[:2]] == ["part 50000", "part 49900"]
    assert len(render(content)) - sound < 1_000_000


def test_parts_made_of_personal_columns_are_masked(shop):
    file = shop.folder / "sql/dm/sales.sql"
    file.write_text(file.read_text().replace("region: text", "region: {type: text, personal: true}"))
    shop.sync()
    shop.rows("UPDATE dm.sales SET amount = 99 WHERE region = 'south'")
    shop.run(audit=True)
    content = read_content(Project.open())
    assert content.comparisons[0].total.differing == 3
    assert "south" not in str(content)


def test_the_command_writes_one_file_or_says_why_not(shop):
    path = shop.folder / ".dwh/report.html"
    assert shop.dwh("report").stdout == f"No table is failing. The report is {path}\n"
    assert [file.name for file in path.parent.glob("*report*")] == ["report.html"]
    assert "There is no folder missing" in shop.dwh("report", "-o", "missing/report.html", status=2).stderr
    assert "sql is not a file" in shop.dwh("report", "-o", "sql", status=2).stderr


def test_a_click_opens_its_own_day_and_the_page_fits_a_laptop_and_a_phone(shop, look_at_report):
    shop.source(
        "INSERT INTO orders SELECT 10 + n, DATE '2025-03-10' + n, 'east', '', -1, '' FROM generate_series(0, 4) AS n"
    )
    shop.sync()
    page = look_at_report()
    x, y = cell_at(page, "2025-03-10", 1)
    page.mouse.move(x, y)
    page.wait_for_selector(".hovertext")
    page.mouse.click(x, y)
    page.wait_for_selector("#problem-1:target")
    assert [row[:2] for row in cells(page.locator("#problem-1 .sample:visible tbody tr"))] == [["10", "2025-03-10"]]
    for width in (1280, 390):
        page.set_viewport_size({"width": width, "height": 800})
        assert (
            page.evaluate("Math.max(...[...document.querySelectorAll('time')].map(one => one.getClientRects().length))")
            == 1
        )
        finding = page.locator("#now td.text").first.bounding_box()
        assert (finding["x"] + finding["width"] <= width, finding["height"] < 250) == (True, True)


def test_a_rebuilt_day_has_its_new_sum_in_the_reconciliation(shop):
    shop.rows("UPDATE dm.sales SET amount = amount + 0.1 WHERE day = '2025-03-04'")
    shop.run(audit=True)
    assert read_content(Project.open()).comparisons[0].total.differing == 2
    shop.run("dm.sales", days=[date(2025, 3, 4)])
    total = read_content(Project.open()).comparisons[0].total
    assert (total.warehouse, total.source, total.differing) == (90, 90, 0)


def test_every_query_on_offer_runs_and_finds_its_rows(shop):
    shop.define(
        ods__notes="""
            /*
            key: [id]
            partition: day
            same_keys_as: SELECT id, src_date AS day FROM stg.orders
            columns:
              id: {type: integer, references: ods.orders}
              day: date
              note: {type: integer, required: true}
            checks:
              is_small: note < 5
              is_not_eight: SELECT id, day FROM ods.notes WHERE note = 8
            on_failure: {is_small: warn, is_not_eight: warn}
            */
            SELECT id, src_date AS day, note::integer AS note FROM stg.orders WHERE id <> 9"""
    )
    shop.sync()
    shop.source(
        "UPDATE orders SET note = CASE id WHEN 1 THEN 'x' WHEN 3 THEN NULL ELSE '8' END WHERE id IN (1, 3, 5);"
        "INSERT INTO orders VALUES (9, '2025-03-20', 'east', '', 600, '1'), (10, '2025-03-21', ' ', '', 1, '1'),"
        " (11, '2025-03-22', 'east', '', 1, '1'), (11, '2025-03-22', 'east', '', 2, '1')"
    )
    shop.sync()
    shop.rows("UPDATE dm.sales SET amount = 1 WHERE day = '2025-04-01'")
    shop.run("dm.sales", audit=True)
    found = set()
    for problem in read_content(Project.open()).problems:
        for evidence in (one for one in problem.evidence if one.query):
            ask = shop.rows if problem.database == "the warehouse" else shop.source
            assert len(ask(evidence.query)) == len(evidence.sample) > 0, problem.check
            found.add(problem.check)
    assert found >= {
        "values_cast",
        "required_values",
        "is_small",
        "is_not_eight",
        "same_keys",
        "unique_key",
        "matches_select",
    }


def test_a_hand_edit_on_a_waiting_day_is_a_fault_with_its_column_and_both_values(shop):
    shop.source("UPDATE orders SET region = ' ' WHERE id = 1")
    shop.sync()
    assert shop.value("SELECT reason FROM meta.days WHERE table_name = 'dm.sales' AND state = 'waiting'").endswith(
        "waits for stg.orders."
    )
    shop.rows("UPDATE ods.orders SET amount = 11 WHERE id = 1; UPDATE ods.orders SET buyer = 'Bo' WHERE id = 2")
    shop.run("ods.orders", audit=True)
    [problem] = [one for one in read_content(Project.open()).problems if one.table == "ods.orders"]
    assert (problem.check, problem.verdict) == ("matches_select", "failed audit")
    assert "id 1, whose amount is 11.00 and should be 10.00" in problem.evidence[0].message
    assert [[row[name] for name in ("differs_in", "published", "expected")] for row in problem.evidence[0].sample] == [
        ["amount", "11.00", "10.00"],
        ["buyer", "***", "***"],
    ]
