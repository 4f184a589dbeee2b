{% macro errors() %}
SELECT array_agg(table_name ORDER BY table_name), mode, message, min(raised_at)
FROM meta.errors
WHERE table_name = ANY(%(tables)s)
GROUP BY mode, message
ORDER BY min(table_name), mode
{% endmacro %}

{% macro open_days() %}
SELECT table_name, state, array_agg(day ORDER BY day), (array_agg(reason ORDER BY day DESC))[1]
FROM meta.days
WHERE table_name = ANY(%(tables)s) AND state <> 'loaded'
GROUP BY table_name, state
ORDER BY table_name
{% endmacro %}

{% macro partial() %}
SELECT array_agg(table_name ORDER BY table_name), reason, days
FROM meta.completeness
WHERE table_name = ANY(%(tables)s) AND is_partial
GROUP BY reason, days
ORDER BY reason
{% endmacro %}

{% macro checks() %}
SELECT
    table_name, check_name, category,
    count(*) FILTER (WHERE status IN ('passed', 'accepted')) AS passed,
    count(*) FILTER (WHERE status IN ('waiting', 'due')) AS due,
    count(*) FILTER (WHERE status IN ('warned', 'quarantined')) AS warned,
    count(*) FILTER (WHERE status = 'failed') AS failed,
    max(checked_at)
FROM dq.results
WHERE table_name = ANY(%(tables)s)
GROUP BY table_name, check_name, category
ORDER BY failed DESC, warned DESC, table_name, check_name
{% endmacro %}

{# Neither raw_value nor content: they are not masked. #}
{% macro rejects() %}
SELECT table_name, check_name, problem, bad_column, count(*), array_agg(DISTINCT day), content ->> 'src_file'
FROM dq.rejects
WHERE table_name = ANY(%(tables)s)
GROUP BY table_name, check_name, problem, bad_column, content ->> 'src_file'
ORDER BY count(*) DESC, table_name, check_name
LIMIT %(most)s
{% endmacro %}

{% macro acceptances() %}
SELECT table_name, check_name, array_agg(DISTINCT day), reason, accepted_by, accepted_at
FROM dq.acceptances
GROUP BY table_name, check_name, reason, accepted_by, accepted_at
ORDER BY accepted_at DESC, table_name, check_name
LIMIT %(most)s
{% endmacro %}

{% macro history() %}
SELECT table_name, check_name, status, array_agg(DISTINCT day), min(checked_at), max(checked_at)
FROM dq.findings AS f
WHERE status <> 'accepted' AND NOT EXISTS (
    SELECT 1 FROM dq.results AS r
    WHERE (r.table_name, r.check_name, r.day, r.mode) = (f.table_name, f.check_name, f.day, f.mode)
        AND r.status <> 'passed'
)
GROUP BY table_name, check_name, status
ORDER BY max(checked_at) DESC, table_name, check_name
LIMIT %(most)s
{% endmacro %}
