"""Checks of a feed's files. The load judges each file as it reads it, and reports what it finds under these."""

from dataclasses import dataclass

from asset_checks.check import Check


@dataclass(frozen=True, kw_only=True)
class FileCheck(Check):
    loads_only = True


@dataclass(frozen=True, kw_only=True)
class FilesAreReadable(FileCheck):
    always_blocks = True

    name: str = "files_are_readable"
    description: str = "Each file has the declared columns, and can be read in one way only."


@dataclass(frozen=True, kw_only=True)
class CountMatchesCtl(FileCheck):
    category = "between layers"
    always_blocks = True

    name: str = "count_matches_ctl"
    description: str = "Each file has as many records as its .ctl file says."


@dataclass(frozen=True, kw_only=True)
class ReplacementIsWhole(FileCheck):
    category = "between layers"

    name: str = "replacement_is_whole"
    description: str = "A file that replaces another does not drop most of its rows, as a failed export would."
