{% macro key_fingerprint(subject, rows, columns) %}
SELECT count(*), sum(
    {% for column in columns %}
    {% set type, value = subject.table.types[column], 'r.' ~ column | quote %}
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
    {{ (subject.table.day if subject.table.day in columns else none) | day_of('r') }} AS _day,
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

{# Each side has columns of its own in the union, because ClickHouse finds no common type for some pairs of sums. #}
{% macro sum_differences(subject, ours, theirs, by, sums) %}
{% set groups %}{% for _ in by %}, _by_{{ loop.index }}{% endfor %}{% endset %}
SELECT
    _on AS _day, ''::text AS _problem
    {% for name in by %}, _by_{{ loop.index }} AS {{ name | quote }}{% endfor %}
    {% for name in sums %}
    , coalesce(sum(_ours_{{ loop.index }}), 0) AS {{ name | quote }}
    , coalesce(sum(_theirs_{{ loop.index }}), 0) AS {{ (name ~ '_expected') | quote }}
    {% endfor %}
FROM (
    {% for side, rows in [('ours', ours), ('theirs', theirs)] %}
    SELECT {{ subject.table.day_sql }} AS _on
        {% for name in by %}, concat(r.{{ name | quote }}, '') AS _by_{{ loop.index }}{% endfor %}
        {% for name in sums %}
        , {{ 'sum(r.' ~ name | quote ~ ')' if side == 'ours' else 'NULL' }} AS _ours_{{ loop.index }}
        , {{ 'sum(r.' ~ name | quote ~ ')' if side == 'theirs' else 'NULL' }} AS _theirs_{{ loop.index }}
        {% endfor %}
    FROM {{ rows }} AS r {% if subject.table.day or by %} GROUP BY 1{{ groups }} {% endif %}
    {{ 'UNION ALL' if loop.first }}
    {% endfor %}
) AS sides
GROUP BY _on{{ groups }}
HAVING {{ 'count(*) < 2' if by else 'false' }}
    {% for _ in sums %} OR coalesce(sum(_ours_{{ loop.index }}), 0) <> coalesce(sum(_theirs_{{ loop.index }}), 0){% endfor %}
{% endmacro %}

{% macro row_hash(types, rounds_floats) %}
{% set digits = {'real': '9.9999EEEE', 'double precision': '9.999999999EEEE'} if rounds_floats else {} %}
md5(ROW(
    {% for name, type in types.items() %}
    {% if type in digits %}to_char(r.{{ name | quote }}, '{{ digits[type] }}'){% else %}r.{{ name | quote }}{% endif %}{{ ',' if not loop.last }}
    {% endfor %}
)::text)
{% endmacro %}

{# A row that differs is shown with the first such column, and both its values. #}
{% macro row_differences(subject, rounds_floats) %}
SELECT
    d.*
    {% for name, side in [('_differs_in', none), ('_published', 'p'), ('_expected', 'e')] %}
    , CASE {% for column in subject.table.types %}
        WHEN p.{{ column | quote }}::text IS DISTINCT FROM e.{{ column | quote }}::text
        THEN {{ side ~ '.' ~ column | quote if side else column | literal }}::text
    {% endfor %} END AS {{ name }}
    {% endfor %}
FROM ({{ differing_keys(subject, rounds_floats) }}) AS d
LEFT JOIN {{ subject.expected }} AS e ON d._problem = 'different' AND {{ subject.table.key | matched('d', 'e') }}
LEFT JOIN (SELECT * FROM {{ subject.table.relation }} WHERE {{ subject.table.live }}) AS p
    ON d._problem = 'different' AND {{ subject.table.key | matched('d', 'p') }}
{% endmacro %}

{% macro differing_keys(subject, rounds_floats) %}
{% set carried = subject.table.key + subject.table.shown %}
SELECT
    CASE WHEN e._hash IS NULL THEN p._day ELSE e._day END AS _day,
    CASE
        WHEN p._hash IS NULL THEN 'missing'
        WHEN e._hash IS NULL THEN 'wrongly not marked'
        WHEN NOT p._live THEN 'wrongly marked deleted'
        ELSE 'different'
    END AS _problem
    {% for column in carried %}
    , coalesce(e.{{ column | quote }}, p.{{ column | quote }}) AS {{ column | quote }}
    {% endfor %}
FROM (
    SELECT {{ carried | listed('r') }}, {{ subject.table.day_sql }} AS _day,
        {{ row_hash(subject.table.types, rounds_floats) }} AS _hash
    FROM {{ subject.expected }} AS r
) AS e
FULL JOIN (
    SELECT {{ carried | listed('r') }}, {{ subject.table.day_sql }} AS _day,
        {{ row_hash(subject.table.types, rounds_floats) }} AS _hash, {{ subject.table.live }} AS _live
    FROM {{ subject.table.relation }} AS r
    {# Of a kept history, only the current versions have a counterpart. #}
    WHERE {{ subject.table.live if 'valid_to' in subject.table.live else 'true' }}
) AS p ON {{ subject.table.key | matched('e', 'p') }}
WHERE e._hash IS DISTINCT FROM CASE WHEN p._live THEN p._hash END
{% endmacro %}
