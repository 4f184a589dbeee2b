{% macro standing() %}
WITH standing AS (
    SELECT
        table_name, check_name, mode, status, category, day, failed_rows,
        row_number() OVER (PARTITION BY table_name, check_name, mode, status ORDER BY day DESC) AS place
    FROM dq.results AS r
    WHERE table_name = ANY(%s) AND status = ANY(%s) AND status <> 'passed'
        -- An audit repeats the warnings of the load.
        AND NOT EXISTS (
            SELECT 1 FROM dq.results AS l
            WHERE (l.table_name, l.check_name, l.day) = (r.table_name, r.check_name, r.day)
                AND l.mode = 'load' AND l.status = 'warned' AND r.mode = 'audit' AND r.status = 'warned'
        )
),
totals AS (
    SELECT table_name, check_name, mode, status, array_agg(day ORDER BY day) AS days, sum(failed_rows)::bigint AS failed
    FROM standing
    GROUP BY table_name, check_name, mode, status
)
SELECT table_name, check_name, mode, status, s.category, t.days, t.failed, day, r.message, r.figures, r.sample, r.query
FROM standing AS s
JOIN totals AS t USING (table_name, check_name, mode, status)
JOIN dq.results AS r USING (table_name, check_name, mode, status, day)
WHERE s.place <= %s
ORDER BY table_name, check_name, mode, status, day DESC
{% endmacro %}
