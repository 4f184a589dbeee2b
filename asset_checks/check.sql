{% macro bad_rows(table, rows, conditions, joins, is_bad) %}
SELECT
    {{ table.day_sql }} AS _day,
    CASE
    {% for problem, predicate in conditions %}
        WHEN {{ predicate }} THEN {{ problem | literal }}::text
    {% endfor %}
    END AS _problem,
    {{ table.types | listed('r') }}
FROM {{ rows }} AS r {{ joins }}
WHERE {{ is_bad }}
{% endmacro %}
