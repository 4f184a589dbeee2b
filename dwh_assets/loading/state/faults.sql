{# Errors first, then the latest days. A day that waits is no fault. #}
{% macro faults() %}
SELECT table_name, mode || ' error' AS kind, NULL::date AS day, message FROM meta.errors
UNION ALL
SELECT table_name, check_name, day, message FROM dq.results WHERE status = 'failed'
UNION ALL
SELECT table_name, 'held', day, reason FROM meta.days AS d
WHERE state = 'held' AND NOT EXISTS (
    SELECT 1 FROM dq.results AS r
    WHERE r.table_name = d.table_name AND r.day = d.day AND r.mode = 'load' AND r.status = 'failed'
)
ORDER BY day DESC NULLS FIRST, message
{% endmacro %}

{# A row for each alert. A failed day that now waits for another table, or for a sync, has not recovered yet. #}
{% macro told() %}
SELECT a.table_name, a.setting, a.place, a.faults, count(d.day) > 0 AS waits
FROM meta.alerts AS a
LEFT JOIN (
    SELECT table_name, day FROM meta.days WHERE state = 'waiting'
    UNION ALL
    SELECT table_name, day FROM dq.results WHERE status = 'due' AND mode = 'audit'
) AS d ON d.table_name = a.table_name AND d.day = ANY(a.days)
GROUP BY a.table_name, a.setting, a.place, a.faults
{% endmacro %}

{% macro forget() %}
DELETE FROM meta.alerts WHERE setting = %s AND place = %s AND table_name = ANY(%s)
{% endmacro %}

{% macro narrow() %}
UPDATE meta.alerts SET faults = %s::text[] WHERE table_name = %s AND faults = %s::text[]
{% endmacro %}
