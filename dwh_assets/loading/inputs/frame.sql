{% macro no_rows(table) %}
SELECT NULL::bigint AS _seq, {{ table.staged | listed }} FROM {{ table.relation }} WHERE false
{% endmacro %}

{% macro published(table) %}
SELECT {{ table.staged | listed('r') }} FROM {{ table.live_rows }} AS r
{% endmacro %}

{% macro with_kept(table, days) %}
SELECT {{ table.staged | listed }} FROM frame
{% if days %}
UNION ALL
{{ published(table) }}
WHERE {{ table.day | on_days('r', days) }} AND NOT EXISTS (SELECT 1 FROM frame AS f WHERE {{ table.key | matched('f', 'r') }})
{% endif %}
{% endmacro %}
