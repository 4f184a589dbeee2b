{% macro side(check, day, rows, days) %}
SELECT
    r.{{ day | quote }} AS day,
    concat_ws(', ', NULL{% for name in check.by %}, r.{{ name | quote }}{% endfor %}) AS part,
    ARRAY[{% for name in check.sums %}sum(r.{{ name | quote }})::numeric{{ ', ' if not loop.last }}{% endfor %}] AS sums
FROM {{ rows }} AS r
WHERE {{ day | on_days('r', days) }} AND r.{{ day | quote }} IS NOT NULL
GROUP BY 1, 2
{% endmacro %}

{# `due` is the sum that the warehouse should have. If the source has moved on, that is its sum at the last load. #}
{% macro comparison(check, day, rows, days, at_load) %}
SELECT
    day, part, measure, c.warehouse, c.source,
    {% if at_load %}
    k.source_at_load, coalesce(k.source_at_load, c.warehouse, 0) AS due
    {% else %}
    c.source AS source_at_load, coalesce(c.source, 0) AS due
    {% endif %}
FROM (
    SELECT day, part, m.measure, w.sums[m.place] AS warehouse, s.sums[m.place] AS source
    FROM ({{ side(check, day, rows, days) }}) AS w
    FULL JOIN ({{ side(check, day, 'source_sums', days) }}) AS s USING (day, part)
    CROSS JOIN {{ measures(check) }}
) AS c
{% if at_load %} LEFT JOIN ({{ at_load }}) AS k USING (day, part, measure) {% endif %}
{% endmacro %}

{# The warehouse's side afresh, beside the source's as last read. A sum that has moved since awaits a comparison. #}
{% macro refreshed(check, day, rows, days, on_record) %}
SELECT
    day, part, measure, n.warehouse, k.source, NULL::numeric AS source_at_load,
    CASE WHEN n.warehouse IS NOT DISTINCT FROM k.warehouse AND NOT k.is_due THEN coalesce(k.source, 0)
        ELSE coalesce(n.warehouse, 0) END AS due
FROM (
    SELECT day, part, m.measure, w.sums[m.place] AS warehouse
    FROM ({{ side(check, day, rows, days) }}) AS w CROSS JOIN {{ measures(check) }}
) AS n
FULL JOIN (SELECT * FROM ({{ on_record }}) AS c WHERE {{ 'day' | on_days('c', days) }}) AS k USING (day, part, measure)
WHERE n.warehouse IS NOT NULL OR k.source IS NOT NULL
{% endmacro %}

{% macro measures(check) %}
(
    VALUES {% for name in check.sums %}({{ loop.index }}, {{ name | literal }}::text){{ ', ' if not loop.last }}{% endfor %}
) AS m (place, measure)
{% endmacro %}
