{# Where a load and an audit have both found fault with a day, the graver result stands for it. #}
{% macro standing(days_with_evidence) %}
SELECT
    check_name, day, status, failed_rows, message,
    CASE WHEN place <= {{ days_with_evidence }} THEN sample ELSE '[]' END,
    CASE WHEN place <= {{ days_with_evidence }} THEN query END
FROM (
    SELECT *, row_number() OVER (PARTITION BY check_name ORDER BY status IN ('accepted', 'due'), day DESC, message) AS place
    FROM (
        SELECT *, rank() OVER (PARTITION BY check_name, day ORDER BY status <> 'failed', mode DESC) AS gravity
        FROM dq.results
        WHERE table_name = %s AND status <> 'passed'
    ) AS results
    WHERE gravity = 1
) AS standing
ORDER BY place
{% endmacro %}
