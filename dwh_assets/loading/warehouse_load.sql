{% macro after_publish(table) %}
(
    SELECT {{ table.staged | listed }} FROM stage
    UNION ALL
    SELECT {{ table.staged | listed('t') }} FROM {{ table.live_rows }} AS t
    WHERE NOT EXISTS (SELECT 1 FROM prior AS p WHERE {{ table.key | matched('p', 't') }})
)
{% endmacro %}

{% macro no_rejects(table) %}
SELECT
    NULL::date AS _day, NULL::text AS _check, NULL::text AS _problem, NULL::text AS _bad_column,
    NULL::text AS _raw_value, {{ table.staged | listed }}
FROM {{ table.relation }} WHERE false
{% endmacro %}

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

{% macro with_rejects(table) %}
(
    SELECT {{ table.staged | listed }} FROM {{ table.live_rows }} AS t
    UNION ALL
    SELECT {% for name, column in table.staged.items() %}(content ->> {{ name | literal }})::{{ column.type }}{{ ', ' if not loop.last }}{% endfor %}

    FROM dq.rejects WHERE table_name = {{ table.name | literal }}
)
{% endmacro %}

{% macro dates(days) %}{{ ('{' ~ days | join(',') ~ '}') | literal }}::date[]{% endmacro %}

{# What an audit found on a day, and its rejects, end when the day is rebuilt. A day that waits has no verdict. #}
{% macro forget_results(name, rebuilt, waiting) %}
DELETE FROM dq.results WHERE table_name = {{ name | literal }}
    AND (mode = 'audit' AND day = ANY({{ dates(rebuilt) }}) OR mode = 'load' AND day = ANY({{ dates(waiting) }}));
DELETE FROM dq.rejects WHERE table_name = {{ name | literal }} AND day = ANY({{ dates(rebuilt) }})
{% endmacro %}

{% macro by_hand(bad_rows, day) %}
SELECT * FROM ({{ bad_rows }}) AS bad WHERE _day = {{ day }}
{% endmacro %}
