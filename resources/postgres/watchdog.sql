{# A shared advisory lock keeps nobody waiting. It only marks the reads of one snapshot. #}
{% macro announce(holder) %}SELECT pg_advisory_xact_lock_shared(6584169, {{ holder }}){% endmacro %}

{# Each read, whether it is working, and a table that a writer is waiting for it to let go. A standby has no writers. #}
{% macro reads() %}
SELECT pg_stat_clear_snapshot();
WITH locks AS (SELECT * FROM pg_locks)
SELECT
    a.pid,
    a.state = 'active' AND coalesce(a.wait_event_type, '') NOT IN ('Client', 'Timeout'),
    (
        SELECT min(held.relation::regclass::text)
        FROM locks AS held JOIN locks AS wanted USING (database, relation)
        WHERE held.pid = a.pid AND held.granted AND NOT wanted.granted AND wanted.mode = 'AccessExclusiveLock'
            AND NOT pg_is_in_recovery()
    )
FROM locks AS mark JOIN pg_stat_activity AS a USING (pid)
WHERE mark.locktype = 'advisory' AND mark.classid = 6584169 AND mark.objid = pg_backend_pid()
{% endmacro %}
