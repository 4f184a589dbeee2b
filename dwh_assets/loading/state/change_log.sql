{#
  A log has a row for each side of a change: `_sign` is 1 for a new row, -1 for an old one, and 0 for the old values of a
  deleted row that has come back. `net` gives the stored rows as they were before the first of those changes (-1), and as
  they are after the last (1).
#}

{% macro image(table, sign, added) %}
SELECT {{ sign }} AS _sign, {{ table.logged | listed('l') }}
{% for name, column in table.added.items() %}
    , ({{ added.get(name, 'NULL') }})::{{ column.type }} AS {{ name | quote }}
{% endfor %}
{% endmacro %}

{# The empty branch lends the rows the collations of the table. #}
{% macro net(table, log, is_one_publish) %}
SELECT 0 AS _sign, {{ table.logged | listed }}, {{ table.added | listed }} FROM {{ table.relation }} WHERE false
UNION ALL
{% if table.on_delete == 'keep_history' %}
{{ net_versions(table, log) }}
{% else %}
{% set first, last = ('true', 'true') if is_one_publish else ('_seq = _first', '_seq = _last') %}
{% set rows %}
(
    SELECT *
    {% if not is_one_publish %}, min(_seq) OVER same AS _first, max(_seq) OVER same AS _last {% endif %}
    FROM {{ log }} AS logged WINDOW same AS (PARTITION BY {{ table.key | listed }})
) AS l
{% endset %}
{{ image(table, 'CASE _sign WHEN 1 THEN 1 ELSE -1 END', {'deleted_ind': '_sign = 0'}) }}
FROM {{ rows }} WHERE CASE _sign WHEN 1 THEN {{ last }} ELSE {{ first }} END
{% if table.on_delete == 'mark' %}
UNION ALL
{{ image(table, 1, {'deleted_ind': 'true'}) }}
FROM {{ rows }} WHERE _sign = -1 AND {{ last }} AND NOT EXISTS (
    SELECT 1 FROM {{ log }} AS n WHERE n._sign = 1 AND n._seq = l._seq AND {{ table.key | matched('n', 'l') }}
)
{% endif %}
{% endif %}
{% endmacro %}

{# The log has no times, but tells how many of a key's latest versions are new, and whether the one before was open. #}
{% macro net_versions(table, log) %}
{% set versions %}
(
    SELECT t.*, k._new, row_number() OVER (same ORDER BY t.valid_from DESC) AS _age,
        count(CASE WHEN t.valid_to IS NULL THEN 1 END) OVER same - k._net = 1 AS _was_open
    FROM (
        SELECT {{ table.key | listed }}, count(CASE WHEN _sign = 1 THEN 1 END) AS _new, sum(_sign) AS _net
        FROM {{ log }} AS logged GROUP BY {{ table.key | listed }}
    ) AS k
    JOIN {{ table.relation }} AS t ON {{ table.key | matched('t', 'k') }}
    WINDOW same AS (PARTITION BY {{ table.key | listed('t') }})
) AS l
{% endset %}
{{ image(table, 1, {'valid_from': 'valid_from', 'valid_to': 'valid_to', 'ended_by_delete': 'ended_by_delete'}) }}
FROM {{ versions }} WHERE _age <= _new + _was_open::integer
UNION ALL
{{ image(table, -1, {'valid_from': 'valid_from', 'ended_by_delete': 'false'}) }}
FROM {{ versions }} WHERE _was_open AND _age = _new + 1
{% endmacro %}
