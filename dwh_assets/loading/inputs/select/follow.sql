{% macro distinct_values(types, selects) %}
SELECT DISTINCT * FROM (
    {% for select in selects %}
    SELECT {% for name, type in types.items() %}{{ name | quote }}::{{ type }} AS {{ name | quote }}{{ ', ' if not loop.last }}{% endfor %}

    FROM ({{ select }}) AS followed
    {{ 'UNION ALL' if not loop.last }}
    {% endfor %}
) AS parts
{% endmacro %}

{% macro any_null(relation, columns) %}
SELECT 1 FROM {{ relation }} WHERE {{ columns | map('quote') | join(' IS NULL OR ') }} IS NULL LIMIT 1
{% endmacro %}
