{% macro with_rejects(table) %}
(
    SELECT {{ table.staged | listed }} FROM {{ table.live_rows }} AS t
    UNION ALL
    SELECT {% for name, column in table.staged.items() %}(content ->> {{ name | literal }})::{{ column.type }}{{ ', ' if not loop.last }}{% endfor %}

    FROM dq.rejects WHERE table_name = {{ table.name | literal }}
)
{% endmacro %}
