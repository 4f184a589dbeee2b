"""Times what Dagster's code server does with a project of generated tables: python benchmarks/definitions.py [N]."""

import os
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

LAYERS = ("stg", "ods", "fact", "dm")
MEASURES = [f"amount_{n}" for n in range(8)]
COLUMNS = "  id: {type: integer}\n  day: {type: date}\n" + "".join(f"  {m}: {{type: numeric}}\n" for m in MEASURES)


def table_file(layer: str, n: int, width: int) -> str:
    """A source table, or a join of two tables of the layer before."""
    header = f"description: Table {n} of {layer}.\nkey: [id]\npartition: day\ncolumns:\n{COLUMNS}"
    if layer == "stg":
        return f"/*\nsource: shop\n{header}*/\nSELECT id, day, {', '.join(MEASURES)} FROM public.t{n}\n"
    before = LAYERS[LAYERS.index(layer) - 1]
    sums = ", ".join(f"a.{m}::numeric + b.{m}::numeric AS {m}" for m in MEASURES)
    return (
        f"/*\n{header}checks:\n  is_not_negative: amount_0 >= 0\n*/\n"
        f"SELECT a.id::integer AS id, a.day::date AS day, {sums}\n"
        f"FROM {before}.t{n} AS a JOIN {before}.t{(n + 1) % width} AS b ON b.id = a.id\n"
    )


@contextmanager
def timed(what: str) -> Iterator[None]:
    wall, cpu = time.perf_counter(), time.process_time()
    yield
    print(f"{what:<32}{time.perf_counter() - wall:6.1f} s{time.process_time() - cpu:6.1f} CPU s", flush=True)


def main(tables: int) -> None:
    width = tables // len(LAYERS)
    with tempfile.TemporaryDirectory() as folder:
        for layer in LAYERS:
            Path(folder, "sql", layer).mkdir(parents=True)
            for n in range(width):
                Path(folder, "sql", layer, f"t{n}.sql").write_text(table_file(layer, n, width))
        os.environ.update(DWH_PROJECT=folder, DWH_HOME=f"{folder}/home", DWH_START_DATE="2025-01-01")
        print(f"{width * len(LAYERS)} tables")
        with timed("in all"):
            with timed("import"):
                from dwh_assets.catalog.project import load_catalog
                from dwh_assets.definitions.build import definitions
                from resources.settings import Settings
            with timed("read the table files"):
                catalog = load_catalog(Path(folder))
            with timed("define the assets"):
                defs = definitions(catalog, Settings.load())
            with timed("build the jobs"):
                defs.get_repository_def().load_all_definitions()


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 500)
