{% macro days() %}
SELECT table_name, day, state, row_count, source_rows FROM meta.days WHERE table_name = ANY(%s)
{% endmacro %}

{% macro results() %}
SELECT table_name, day, check_name, mode, status
FROM dq.results
WHERE table_name = ANY(%s) AND status <> 'passed'
ORDER BY check_name
{% endmacro %}
