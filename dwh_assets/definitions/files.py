"""Dagster reads the table files once, and each run reads them again. This tells when they may have changed."""

from contextlib import suppress
from pathlib import Path


def signature(folder: Path) -> frozenset[tuple[Path, int, int]]:
    found = set()
    for path in folder.rglob("[!.]*"):
        # An editor may replace a file between the listing and the look at it.
        with suppress(FileNotFoundError):
            if path.suffix in (".sql", ".yaml"):
                state = path.stat()
                found.add((path, state.st_mtime_ns, state.st_size))
    return frozenset(found)
