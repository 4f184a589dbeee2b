import textwrap

import pytest

from dwh_assets.authoring.init import create_project
from dwh_assets.authoring.table_tests import read_tests, run_test
from dwh_assets.catalog.project import load_catalog
from dwh_assets.project import Project
from resources.errors import UsageError
from tests.site import ROOT


def write(folder, text, table="sample/product_totals"):
    path = folder / f"tests/tables/{table}.yaml"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text))


def problems(site):
    project = Project.open()
    return {test.name: run_test(project, test) for test in read_tests(site.folder, project.catalog)}


def test_the_airlines_table_tests_pass(site):
    project = Project.open()
    found = {str(test): run_test(project, test) for test in read_tests(ROOT, project.catalog)}
    assert {name.partition(":")[0] for name in found} >= {"dm.booking_lead_time", "dm.passenger_tags", "dm.audiences"}
    assert found == {name: [] for name in found}


def test_a_failure_shows_the_rows_that_differ_and_exits_1(site):
    create_project(site.folder, example=False)
    write(
        site.folder,
        """
        wrong sum:
          given: {sample.sales: [{product: tea, amount: 1}, {product: tea, amount: 2}]}
          expect: [{product: tea, revenue: 4}]
        one row too few:
          given: {sample.sales: [{product: tea}, {product: cocoa}]}
          expect: [{sales: 1}]
        bad value:
          given: {sample.sales: [{amount: much}]}
          expect: []
        """,
    )
    assert [line.strip() for line in site.dwh("test", status=1).stdout.splitlines()] == [
        "FAIL  sample.product_totals: wrong sum",
        "missing: {product: tea, revenue: 4.00}",
        "unexpected: {product: tea, revenue: 3.00}",
        "FAIL  sample.product_totals: one row too few",
        "unexpected: {sales: 1}",
        "FAIL  sample.product_totals: bad value",
        'given sample.sales: invalid input syntax for type numeric: "much"',
        "0 of 3 tests pass.",
    ]
    assert site.value("SELECT to_regclass('sample.sales')") is None


def test_values_stay_as_written_and_null_is_not_text(site):
    create_project(site.folder, example=False)
    write(
        site.folder,
        """
        distinct:
          given:
            sample.sales:
              [{product: null}, {}, {product: "null"}, {product: ""}, {product: 012}, {product: NO}, {product: "%s'"}]
          expect:
            - {product: ~, sales: 2}
            - {product: "null", sales: 1}
            - {product: "", sales: 1}
            - {product: "012", sales: 1}
            - {product: "NO", sales: 1}
            - {product: "%s'", sales: 1}
        """,
    )
    assert problems(site) == {"distinct": []}


def test_neither_published_nor_deleted_rows_are_read(shop):
    write(
        shop.folder,
        """
        live rows:
          given: {ods.items: [{product: a, price: 1}, {product: a, price: 2, deleted_ind: true}]}
          expect: [{product: a, revenue: 1}]
        """,
        "dm/revenue",
    )
    assert problems(shop) == {"live rows": []}


@pytest.mark.parametrize(
    ("table", "text", "cause"),
    [
        ("sample/product_total", "a: {expect: []}", "Did you mean sample.product_totals"),
        ("sample/product_totals", "", "write each test as its name"),
        ("sample/product_totals", "a: {expected: []}", "did you mean expect"),
        ("sample/product_totals", "a: {expect: []}\na: {expect: []}", "a twice"),
        ("sample/product_totals", "a: {expect: [{total: 1}]}", "has no column total"),
        ("sample/product_totals", "a: {expect: [{sales: [1]}]}", "quote an array"),
        ("sample/product_totals", "a: {given: {ods.sales: []}, expect: []}", "does not read ods.sales"),
        ("sample/product_totals", "a: {expect: [", "bad YAML on line"),
    ],
)
def test_a_mistake_in_a_test_file_is_named(tmp_path, table, text, cause):
    create_project(tmp_path, example=False)
    write(tmp_path, text, table)
    with pytest.raises(UsageError, match=f"tests/tables/{table}.yaml: .*{cause}"):
        read_tests(tmp_path, load_catalog(tmp_path))
