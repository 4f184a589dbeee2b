"""The table `layer.name` is the asset `layer/name`."""

import dagster as dg


def key_of(table: str) -> dg.AssetKey:
    return dg.AssetKey(table.split("."))


def name_of(key: dg.AssetKey) -> str:
    return ".".join(key.path)
