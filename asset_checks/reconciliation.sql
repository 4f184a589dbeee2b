{% macro key_fingerprint(subject, rows, columns) %}
SELECT count(*), sum(
    {% for column in columns %}
    {% set type, value = subject.types[column], 'r.' ~ column | quote %}
    {# A product of the columns' hashes, so that values swapped between rows change the sum. #}
    {{ 'hashint8(' * (columns | length - 1) if loop.first else '*' }}
    (coalesce(
        {% if type in ('integer', 'smallint') %} hashint4({{ value }})
        {% elif type == 'date' %} hashint4({{ value }} - DATE '2000-01-01')
        {% else %} hashtext({{ value }}::text)
        {% endif %}, 1
    ) | 1)::bigint {{ '' if loop.first else ')' }}
    {% endfor %}
)
FROM {{ rows }} AS r
{% endmacro %}

{% macro key_differences(subject, ours, theirs, columns) %}
SELECT
    {{ (subject.day if subject.day in columns else none) | day_of('r') }} AS _day,
    CASE WHEN sum(_side) > 0 THEN 'extra' ELSE 'missing' END AS _problem,
    {{ columns | listed('r') }}
FROM (
    SELECT 1 AS _side, {{ columns | listed('o') }} FROM {{ ours }} AS o
    UNION ALL
    SELECT -1, {{ columns | listed('t') }} FROM {{ theirs }} AS t
) AS r
GROUP BY {{ columns | listed('r') }}
HAVING sum(_side) <> 0
{% endmacro %}

{% macro sum_differences(subject, ours, theirs, sums) %}
SELECT * FROM (
    SELECT
        _day, ''::text AS _problem
        {% for name in sums %}
        , coalesce(sum({{ name | quote }}) FILTER (WHERE _ours), 0) AS {{ name | quote }}
        , coalesce(sum({{ name | quote }}) FILTER (WHERE NOT _ours), 0) AS {{ (name ~ '_expected') | quote }}
        {% endfor %}
    FROM (
        {% for rows in (ours, theirs) %}
        SELECT {{ loop.first }} AS _ours, {{ subject.day | day_of('r') }} AS _day
            {% for name in sums %}, sum(r.{{ name | quote }}) AS {{ name | quote }}{% endfor %}

        FROM {{ rows }} AS r {% if subject.day %} GROUP BY r.{{ subject.day | quote }} {% endif %}
        {{ 'UNION ALL' if loop.first }}
        {% endfor %}
    ) AS sides
    GROUP BY _day
) AS sums
WHERE {% for name in sums %} {{ name | quote }} <> {{ (name ~ '_expected') | quote }} {{ 'OR' if not loop.last }} {% endfor %}
{% endmacro %}

{% macro row_differences(subject) %}
SELECT
    CASE WHEN e._hash IS NULL THEN p._day ELSE e._day END AS _day,
    CASE
        WHEN p._hash IS NULL THEN 'missing'
        WHEN e._hash IS NULL THEN 'wrongly not marked'
        WHEN NOT p._live THEN 'wrongly marked deleted'
        ELSE 'different'
    END AS _problem
    {% for column in subject.key %}
    , coalesce(e.{{ column | quote }}, p.{{ column | quote }}) AS {{ column | quote }}
    {% endfor %}
FROM (
    SELECT {{ subject.key | listed('r') }}, {{ subject.day | day_of('r') }} AS _day,
        md5(ROW({{ subject.types | listed('r') }})::text) AS _hash
    FROM {{ subject.expected }} AS r
) AS e
FULL JOIN (
    SELECT {{ subject.key | listed('r') }}, {{ subject.day | day_of('r') }} AS _day,
        md5(ROW({{ subject.types | listed('r') }})::text) AS _hash, {{ subject.live }} AS _live
    FROM {{ subject.table }} AS r
    {# Of a kept history, only the current versions have a counterpart. #}
    WHERE {{ subject.live if 'valid_to' in subject.live else 'true' }}
) AS p ON {{ subject.key | matched('e', 'p') }}
WHERE e._hash IS DISTINCT FROM CASE WHEN p._live THEN p._hash END
{% endmacro %}
