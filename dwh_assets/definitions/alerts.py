"""The sensor for the alerts that no run sends."""

import json

import dagster as dg

from dwh_assets.alerts import send_alerts, send_outage
from dwh_assets.catalog.catalog import Catalog
from dwh_assets.loading.run.turn import view_without_lock
from dwh_assets.project import Project
from resources.engines import Engines
from resources.errors import DwhError
from resources.settings import Settings

ALERT_SECONDS = 60


def alert_definitions(catalog: Catalog, settings: Settings) -> dg.Definitions:
    @dg.sensor(
        description="Sends the alerts that a run could not deliver, and tells when the warehouse cannot be used.",
        minimum_interval_seconds=ALERT_SECONDS,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def unsent_alerts(context: dg.SensorEvaluationContext) -> dg.SkipReason:
        project = Project(settings, catalog, Engines.of(settings, catalog.sources))
        try:
            with view_without_lock(catalog, project.engines) as turn:
                outage, warnings = None, send_alerts(turn, {})
        except DwhError as error:
            outage, warnings = str(error), [str(error)]
        context.update_cursor(json.dumps(sorted(send_outage(project, outage, json.loads(context.cursor or "[]")))))
        return dg.SkipReason(" ".join(warnings) or "No alert is waiting.")

    return dg.Definitions(sensors=[unsent_alerts] if settings.alert_urls else [])
