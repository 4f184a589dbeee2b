{% macro faults(subject, check) %}
{% set since, until = check.valid_from | quote, check.valid_to | quote %}
SELECT _day, _problem, {{ check.of | listed }}, {{ since }}, {{ until }}
FROM (
    SELECT
        {{ subject.table.day | day_of('v') }} AS _day, {{ check.of | listed('v') }}, v.{{ since }}, v.{{ until }},
        CASE
            WHEN v.{{ until }} <= v.{{ since }} THEN 'the version ends before it begins'
            WHEN v.{{ until }} IS NULL AND count(*) OVER later > 1 THEN 'an open version is not the last'
            WHEN v.{{ until }} > lead(v.{{ since }}) OVER in_order THEN 'the version overlaps the next'
            {% if check.gap_flag %}
            WHEN NOT v.{{ check.gap_flag | quote }} AND v.{{ until }} IS DISTINCT FROM lead(v.{{ since }}) OVER in_order
                THEN 'a gap follows the version'
            {% endif %}
        END AS _problem
    FROM {{ subject.table.relation }} AS v
    WHERE EXISTS (SELECT 1 FROM {{ subject.rows }} AS r WHERE {{ check.of | matched('r', 'v') }})
        {% if not check.gap_flag %} AND {{ subject.table.live }} {% endif %}
    WINDOW
        in_order AS (PARTITION BY {{ check.of | listed('v') }} ORDER BY v.{{ since }} NULLS FIRST),
        later AS (in_order ROWS BETWEEN CURRENT ROW AND 1 FOLLOWING)
) AS versions
WHERE _problem IS NOT NULL
{% endmacro %}
