{% macro dates(days) %}{{ ('{' ~ days | join(',') ~ '}') | literal }}::date[]{% endmacro %}

{# What an audit found on a day, and its rejects, end when the day is rebuilt. A day that waits has no verdict. #}
{% macro forget_results(name, rebuilt, waiting, checks) %}
DELETE FROM dq.results WHERE table_name = {{ name | literal }}
    AND (
        mode = 'audit' AND day = ANY({{ dates(rebuilt) }})
        OR mode = 'load' AND day = ANY({{ dates(waiting) }})
            AND check_name IN ({{ checks | map(attribute='name') | map('literal') | join(', ') }})
    );
DELETE FROM dq.rejects WHERE table_name = {{ name | literal }} AND day = ANY({{ dates(rebuilt) }})
{% endmacro %}

{% macro rejects_by_day() %}SELECT _day, count(*) FROM rejects GROUP BY _day{% endmacro %}

{% macro keep_rejects(table, batch_id) %}
INSERT INTO dq.rejects
SELECT
    {{ table.name | literal }}, _day, _check, _problem, _bad_column, _raw_value,
    json_object(
        ARRAY[{{ table.staged | map('literal') | join(', ') }}],
        ARRAY[{{ table.staged | map('quote') | join('::text, ') }}::text]
    ),
    {{ batch_id }}
FROM rejects
{% endmacro %}
