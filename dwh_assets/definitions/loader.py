"""The resource that loads a run's tables.

A process per step costs more than most loads, so the steps of our jobs run in one process, in turn. The loads run
beside them in threads, as many at once as the graph and DWH_WORKERS allow, and each step waits for its own and reports
it. Under another executor each step has a loader of its own, which loads that step's table.
"""

import sys
from collections.abc import Iterator
from contextlib import ExitStack
from datetime import date

import dagster as dg

from dwh_assets.alerts import alerting, send_alerts
from dwh_assets.catalog.catalog import Catalog
from dwh_assets.definitions.keys import name_of
from dwh_assets.definitions.mirror import Mirror
from dwh_assets.definitions.runs import alive, fail_dead_runs
from dwh_assets.loading.request import Outcome, Request
from dwh_assets.loading.run.scheduler import Scheduler
from dwh_assets.loading.run.turn import Turn, take_turn
from dwh_assets.terminal import printable
from resources.dagster.history import History
from resources.dagster.resources import engine_resources, injected_engines
from resources.dagster_internals import planned
from resources.engines import Engines
from resources.errors import DwhError


class Loader:
    def __init__(
        self,
        catalog: Catalog,
        engines: Engines,
        settings: dict[str, str],
        cleanup: ExitStack,
        scheduler: Scheduler | None,
    ) -> None:
        self._catalog = catalog
        self._engines = engines
        self._settings = settings
        self._cleanup = cleanup
        self._scheduler = scheduler
        self._error: DwhError | None = None
        self._is_open = False
        self._is_command = scheduler is not None
        # The tables whose steps have succeeded, and so have told Dagster all there is.
        self.reported: set[str] = set()

    def outcome(self, name: str, context: dg.AssetExecutionContext) -> tuple[Outcome, Turn]:
        """The first step starts the loads. If that fails, every step that asks fails for the same reason."""
        if not self._is_open:
            self._is_open = True
            try:
                self._open(context)
            except DwhError as error:
                self._error = error
        if self._error or not self._scheduler:
            raise self._error or DwhError("The run was stopped before its loads began.")
        return self._scheduler.outcome(name), self._scheduler.turn

    def tell(self, failure: str, context: dg.AssetExecutionContext) -> None:
        """On the console of `dwh dev` or of the daemon. A command has printed it already."""
        if not self._is_command:
            print(printable(f"Run {context.run.run_id[:8]}: {failure}"), file=sys.stderr, flush=True)

    def _open(self, context: dg.AssetExecutionContext) -> None:
        self._cleanup.enter_context(alive(context.instance, context.run.run_id, self._engines.warehouse))
        fail_dead_runs(context.instance, self._engines.warehouse)
        if self._scheduler:
            self._cleanup.callback(self._catch_up, self._scheduler.turn, self._scheduler.request, context)
        else:
            waiting = lambda: context.log.info("Another run is loading the warehouse. Waiting for its turn to end.")  # noqa: E731
            turn = self._cleanup.enter_context(take_turn(self._catalog, self._engines, waiting))
            request = self._request(context)
            self._cleanup.callback(self._catch_up, turn, request, context)
            with alerting(turn, request.tables | request.audits, context.log.warning, request.audits):
                self._scheduler = self._cleanup.enter_context(Scheduler(turn, request))
        self._cleanup.callback(self._alert, self._scheduler, context)
        for notice in self._scheduler.turn.detector.notices:
            context.log.warning(notice)

    def _catch_up(self, turn: Turn, request: Request, context: dg.AssetExecutionContext) -> None:
        """Reports the tables whose steps failed or never started, their dependants, and what earlier runs left."""
        mirror = Mirror(History(context.instance), turn)
        try:
            touched = self._catalog.downstream(request.tables) - self.reported
            mirror.catch_up(touched | mirror.behind(), ending_run=request.run_id)
        except DwhError as error:
            context.log.warning(f"Dagster may be behind the warehouse until the sensor mirror_ledger ticks. {error}")

    @staticmethod
    def _alert(scheduler: Scheduler, context: dg.AssetExecutionContext) -> None:
        for warning in send_alerts(scheduler.turn, scheduler.errors(), scheduler.request.audits):
            context.log.warning(warning)
            print(warning, file=sys.stderr)

    def _request(self, context: dg.AssetExecutionContext) -> Request:
        loaded, checked = (
            frozenset(map(name_of, keys)).intersection(self._catalog.by_name) for keys in planned(context)
        )
        days = chosen_days(context) if loaded else frozenset()
        return Request(context.run.run_id, loaded, days, checked - loaded, self._settings)


def chosen_days(context: dg.AssetExecutionContext) -> frozenset[date]:
    keys = context.partition_keys if context.has_partition_key or context.has_partition_key_range else []
    return frozenset(map(date.fromisoformat, keys))


def loader_resource(catalog: Catalog, started: Scheduler | None = None) -> dg.ResourceDefinition:
    """The command line starts its loads first, so that the loads need not wait for Dagster to be imported."""
    settings = dg.Field({str: str}, default_value={}, description="Engine settings, over those of the table files.")

    @dg.resource(config_schema={"settings": settings}, required_resource_keys=set(engine_resources(catalog.sources)))
    def loader(context: dg.InitResourceContext) -> Iterator[Loader]:
        """Stages, checks and publishes the tables of a run."""
        with ExitStack() as cleanup:
            engines = injected_engines(context.resources, catalog.sources)
            yield Loader(catalog, engines, context.resource_config["settings"], cleanup, started)

    return loader
