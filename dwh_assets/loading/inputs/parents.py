"""The days that an extract must bring for the sake of the other extracts in a run of chosen days.

A booking refers to flights on later days. Without those, its own day could only wait.
"""

from datetime import date

from dwh_assets.catalog.catalog import Catalog
from dwh_assets.catalog.table import SourceTable
from dwh_assets.loading.change_detection import ChangeDetector
from dwh_assets.loading.request import Request


def days_needed(parent: SourceTable, request: Request, catalog: Catalog, detector: ChangeDetector) -> set[date]:
    """The chosen days, and the days that have changed in the source and that a selected child refers to."""
    changed, needed = detector.changed_days(parent), set(request.days_of(parent))
    for child in (
        catalog[name] for name in (request.tables | request.later).intersection(catalog.readers[parent.name])
    ):
        if isinstance(child, SourceTable) and child.header.source == parent.header.source and changed - needed:
            days = days_needed(child, request, catalog, detector)
            for reference in (one for one in child.references if one.table == parent.name):
                if child.header.dated_through == parent.name and reference == child.dating_reference:
                    needed |= changed & days
                else:
                    on = list(zip(reference.columns, catalog.referred(reference), strict=True))
                    snapshot = detector.snapshot(parent.header.source)
                    needed |= changed & snapshot.days_referred(detector.query(child), days, detector.query(parent), on)
    return needed
