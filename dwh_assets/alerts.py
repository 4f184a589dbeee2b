from collections.abc import Mapping

from dwh_assets.loading.turn import Turn


def send_alerts(turn: Turn, errors: Mapping[str, str | None]) -> list[str]:
    """`errors` has each table whose load or audit ended, with its error if it had one. Returns warnings."""
    return []
