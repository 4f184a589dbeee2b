# Dagster's instance. dwh copies this file to dagster/ in its home, where you may change it.

# dagster-postgres with pooled connections, at DWH_DAGSTER_DSN or on the embedded server.
run_storage: {module: resources.dagster_internals, class: RunStorage}
event_log_storage: {module: resources.dagster_internals, class: EventLogStorage}
schedule_storage: {module: resources.dagster_internals, class: ScheduleStorage}

# Steps log through Dagster, so there is no standard output worth two more processes a run.
compute_logs: {module: dagster._core.storage.noop_compute_log_manager, class: NoOpComputeLogManager}

# Of what steps log. The UI has every event whatever this says.
python_logs: {python_log_level: INFO}

# Otherwise one sensor that compares a large source would keep all the others waiting.
sensors: {use_threads: true, num_workers: 8}

run_queue: {dequeue_interval_seconds: 1}
# Ends a run that was killed while it was starting or being cancelled.
run_monitoring: {enabled: true, start_timeout_seconds: 300, cancel_timeout_seconds: 120, poll_interval_seconds: 30}
freshness: {enabled: true}
retention:
  sensor:
    purge_after_days: {skipped: 7, failure: 30, success: 90}

telemetry: {enabled: false}
nux: {enabled: false}
