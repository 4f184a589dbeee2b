{% macro after_publish(table) %}
(
    SELECT {{ table.staged | listed }} FROM stage
    UNION ALL
    SELECT {{ table.staged | listed('t') }} FROM {{ table.live_rows }} AS t
    WHERE NOT EXISTS (SELECT 1 FROM prior AS p WHERE {{ table.key | matched('p', 't') }})
)
{% endmacro %}

{% macro by_hand(bad_rows, day) %}
SELECT * FROM ({{ bad_rows }}) AS bad WHERE _day = {{ day }}
{% endmacro %}
