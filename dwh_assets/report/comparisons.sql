{% macro differs() %}coalesce(warehouse, 0) <> coalesce(source, 0){% endmacro %}

{% macro by_day() %}
SELECT
    table_name, check_name, measure, day, sum(warehouse), sum(source),
    count(*) FILTER (WHERE {{ differs() }}),
    count(*) FILTER (WHERE is_due AND {{ differs() }})
FROM dq.comparisons
WHERE table_name = ANY(%s)
GROUP BY table_name, check_name, measure, day
ORDER BY table_name, check_name, measure, day
{% endmacro %}

{# What is wrong goes before what is due. #}
{% macro parts() %}
SELECT table_name, check_name, measure, day, part, warehouse, source, is_due
FROM (
    SELECT
        table_name, check_name, measure, day, part, warehouse, source, is_due,
        row_number() OVER (
            PARTITION BY day, measure COLLATE "C", table_name COLLATE "C", check_name COLLATE "C"
            ORDER BY is_due, abs(coalesce(warehouse, 0) - coalesce(source, 0)) DESC, part COLLATE "C"
        ) AS place
    FROM dq.comparisons
    WHERE day IN (SELECT unnest(%s)) AND {{ differs() }}
) AS ranked
WHERE place <= %s
ORDER BY place
{% endmacro %}

{% macro by_hand(table, check, measure) %}
SELECT day, part, warehouse, source, is_due
FROM dq.comparisons
WHERE table_name = {{ table }} AND check_name = {{ check }} AND measure = {{ measure }}
    AND {{ differs() }}
{% endmacro %}
