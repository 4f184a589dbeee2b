{% macro summary(offenders, sample_rows) %}
SELECT _day, count(), sum(cityHash64(_row)), groupArraySorted({{ sample_rows }})(_row)
FROM (SELECT _day, toValidUTF8(formatRowNoNewline('JSONEachRow', *)) AS _row FROM ({{ offenders }}))
GROUP BY _day
{% endmacro %}

{% macro repeated_keys(rows, day, key) %}
SELECT max({{ day }}) AS _day, {{ key }} FROM {{ rows }} GROUP BY {{ key }} HAVING count() > 1
{% endmacro %}

{% macro broken_rule(rows, day, rule) %}
SELECT {{ day }} AS _day, * EXCEPT (_load_id, _load_ts) FROM {{ rows }} WHERE NOT ({{ rule }}
)
{% endmacro %}

{# Each side is summed over all shards first. The groups are joined as text, so that NULL matches NULL. #}
{% macro full_join(ours, theirs, day, by, sums) %}
{% macro grouped(rows) %}
    SELECT
        toJSONString(tuple({% for name in by %}toString({{ name }}), {% endfor %}0)) AS _group,
        any({{ day }}) AS _on,
        {% for name in by %}
        any(toString({{ name }})) AS _by_{{ loop.index }},
        {% endfor %}
        {% for name in sums %}
        sum({{ name }}) AS _sum_{{ loop.index }},
        {% endfor %}
        1 AS _is_there
    FROM {{ rows }}
    GROUP BY _group
{% endmacro %}
SELECT
    assumeNotNull(coalesce(ours._on, theirs._on)) AS _day
    {% for name in by %}
    , coalesce(ours._by_{{ loop.index }}, theirs._by_{{ loop.index }}) AS {{ name }}
    {% endfor %}
    {% for name, expected in sums.items() %}
    , ours._sum_{{ loop.index }} AS {{ name }}, theirs._sum_{{ loop.index }} AS {{ expected }}
    {% endfor %}
FROM ({{ grouped(ours) }}) AS ours
FULL OUTER JOIN ({{ grouped("(" ~ theirs ~ ")") }}) AS theirs ON ours._group = theirs._group
WHERE ours._is_there IS NULL OR theirs._is_there IS NULL
{% for name in sums %}
    OR ifNull(ours._sum_{{ loop.index }}, 0) != ifNull(theirs._sum_{{ loop.index }}, 0)
{% endfor %}
SETTINGS join_use_nulls = 1
{% endmacro %}
