{% macro at_source(check, types, window) %}
SELECT {% for name, type in types.items() %}r.{{ name | quote }}::{{ type }}{{ ', ' if not loop.last }}{% endfor %}

FROM ({{ check.query.rstrip().rstrip(';') }}
) AS r
WHERE {{ window }}
{% endmacro %}

{% macro side(check, subject, rows, window) %}
SELECT
    r.{{ subject.day | quote }} AS day,
    concat_ws(', ', NULL{% for name in check.by %}, r.{{ name | quote }}{% endfor %}) AS part,
    {% for name in check.sums %} sum(r.{{ name | quote }})::numeric AS sum_{{ loop.index }}{{ ',' if not loop.last }} {% endfor %}

FROM {{ rows }} AS r
WHERE {{ window }} AND r.{{ subject.day | quote }} IS NOT NULL
GROUP BY 1, 2
{% endmacro %}

{% macro comparison(check, subject, window, source_is_ahead) %}
SELECT
    day, part, measure, c.warehouse, c.source,
    {% if source_is_ahead %}
    k.source_at_load, coalesce(k.source_at_load, c.warehouse, 0) AS due
    {% else %}
    c.source AS source_at_load, coalesce(c.source, 0) AS due
    {% endif %}
FROM (
    SELECT
        day, part, m.measure,
        (ARRAY[{% for _ in check.sums %}w.sum_{{ loop.index }}{{ ', ' if not loop.last }}{% endfor %}])[m.place] AS warehouse,
        (ARRAY[{% for _ in check.sums %}s.sum_{{ loop.index }}{{ ', ' if not loop.last }}{% endfor %}])[m.place] AS source
    FROM ({{ side(check, subject, subject.whole, window) }}) AS w
    FULL JOIN ({{ side(check, subject, 'source_sums', window) }}) AS s USING (day, part)
    CROSS JOIN (
        VALUES {% for name in check.sums %}({{ loop.index }}, {{ name | literal }}::text){{ ', ' if not loop.last }}{% endfor %}
    ) AS m (place, measure)
) AS c
{% if source_is_ahead %}
LEFT JOIN (
    SELECT day, part, measure, source_at_load FROM dq.comparisons WHERE table_name = {{ subject.name | literal }}
) AS k USING (day, part, measure)
{% endif %}
{% endmacro %}

{% macro by_day() %}
SELECT day, measure, coalesce(sum(warehouse), 0), coalesce(sum(source), 0), sum(due)
FROM comparison
GROUP BY measure, day
ORDER BY measure, day
{% endmacro %}

{% macro keep(check, subject, window, batch_id) %}
DELETE FROM dq.comparisons AS c WHERE table_name = {{ subject.name | literal }} AND {{ window }};
INSERT INTO dq.comparisons
SELECT
    {{ subject.name | literal }}, {{ check.name | literal }}, day, part, measure, warehouse, source,
    coalesce(warehouse, 0) = due AND coalesce(source, 0) <> due, {{ batch_id | literal }}, now(), source_at_load
FROM comparison
{% endmacro %}
