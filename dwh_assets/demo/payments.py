from dwh_assets.project import Project


def reset(project: Project) -> None:
    """Removes what an earlier demo left."""


def deliver(project: Project, source_dsn: str, days: int) -> None:
    """Writes the files for the source's last `days` days."""
