{# The parsed store has a row for each line. Its _fate is an error class, or empty for a sound message.
   A few lines then get a second row, which names the line and says what else holds for it:
     outranked  another message with its key comes first
     unchanged  it is published as it is
     replaces   it takes the place of a published row
     kept       the contract has changed and would reject it, but it is published and stays so
   A row whose _fate is `contested` is no line, and names only a key that has more than one message.
   Aliases start with _dwh_, which no declared column may. #}

{% set place = "_load_ts, _file_name, _line_no" %}

{% macro usual_line(lines) %}
SELECT
    JSONExtractKeys(raw_text) AS keys,
    position(raw_text, '": ') > 0 AS is_spaced,
    any(arrayMap(pair -> left(pair.2, 1), JSONExtractKeysAndValuesRaw(raw_text)))
FROM (SELECT raw_text FROM {{ lines }} LIMIT 1000)
GROUP BY keys, is_spaced
ORDER BY count() DESC
LIMIT 1
{% endmacro %}

{# Most keys have no rival, and of those nothing but the key is read. The engine would do so again for each use of a
   subquery, so the result is stored. #}
{% macro contest(parsed, published, key, has_history) %}
INSERT INTO {{ parsed }} ({{ key }}, _fate)
SELECT {{ key }}, 'contested'
FROM (
    SELECT {{ key }} FROM {{ parsed }} WHERE _fate = ''
    UNION ALL
    SELECT {{ key }} FROM {{ published }}
    {# This keeps a long history out of memory. For a short one it costs more than it saves. #}
    {% if has_history %}
    WHERE ({{ key }}) GLOBAL IN (SELECT {{ key }} FROM {{ parsed }} WHERE _fate = '')
    {% endif %}
)
GROUP BY {{ key }}
HAVING count() > 1
{% endmacro %}

{# `values` are the columns that tell whether a line that is published already has changed. Without the 0 after them,
   version 24.8 names the tuple's members on one side of the UNION only. #}
{% macro rank(parsed, published, key, latest, values) %}
{% set compared = key ~ ", " ~ place ~ ", cityHash64(toJSONString(tuple(" ~ (values or "0") ~ ", 0))) AS _dwh_content" %}
{% set ranks %}{% for name in latest %}, {{ name }} AS _dwh_rank_{{ loop.index }}{% endfor %}{% endset %}
{% set contested %}SELECT {{ key }} FROM {{ parsed }} WHERE _fate = 'contested'{% endset %}
INSERT INTO {{ parsed }} ({{ place }}, _fate)
SELECT
    {{ place }},
    multiIf(
        ({{ place }}) != _dwh_best.1, 'outranked',
        NOT _dwh_best.2 AND _dwh_content = _dwh_best.3, 'unchanged',
        NOT _dwh_is_new, 'replaces',
        ''
    ) AS _dwh_verdict
FROM (
    SELECT
        {{ place }}, _dwh_is_staged, _dwh_content,
        first_value((({{ place }}), _dwh_is_staged, _dwh_content)) OVER rivals AS _dwh_best,
        min(_dwh_is_staged) OVER rivals AS _dwh_is_new
    FROM (
        SELECT {{ compared }}{{ ranks }}, 0 AS _dwh_is_staged
        FROM {{ published }} FINAL
        WHERE ({{ key }}) GLOBAL IN ({{ contested }})
        UNION ALL
        SELECT {{ compared }}{{ ranks }}, 1 AS _dwh_is_staged
        FROM {{ parsed }}
        WHERE _fate = '' AND ({{ key }}) GLOBAL IN ({{ contested }})
    )
    WINDOW rivals AS (
        PARTITION BY {{ key }}
        ORDER BY {% for name in latest %}_dwh_rank_{{ loop.index }} DESC, {% endfor %}{{ place }}, _dwh_is_staged
        ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING
    )
)
WHERE _dwh_is_staged AND _dwh_verdict != ''
{% endmacro %}

{% macro keep(parsed, published, is_rejected, these) %}
INSERT INTO {{ parsed }} ({{ place }}, _fate)
SELECT {{ place }}, 'kept'
FROM {{ published }}
WHERE {{ these }} AND ({{ place }}) GLOBAL IN (SELECT {{ place }} FROM {{ parsed }} WHERE {{ is_rejected }})
{% endmacro %}

{% macro fates(parsed) %}
SELECT toString(_load_ts), _fate, count() FROM {{ parsed }} WHERE _fate != 'contested' GROUP BY _load_ts, _fate
{% endmacro %}

{% macro unknown_keys(parsed) %}
SELECT toDate(_load_ts) AS _dwh_day, leftUTF8(_dwh_key, 80), count() AS _dwh_lines, min(_file_name)
FROM {{ parsed }}
ARRAY JOIN _unknown_keys AS _dwh_key
WHERE _fate = ''
GROUP BY _dwh_day, _dwh_key
ORDER BY _dwh_lines DESC, _dwh_key
LIMIT 100 BY _dwh_day
{% endmacro %}

{% macro rejects_by_file(parsed, is_rejected) %}
SELECT
    toString(_load_ts), _file_name, count(),
    argMin((toString(_fate), toString(_field), isValidUTF8(_raw_text) AND position(_raw_text, '\0') = 0), _line_no)
FROM {{ parsed }}
WHERE {{ is_rejected }}
GROUP BY _load_ts, _file_name
{% endmacro %}

{% macro publish(table, parsed, columns, these, load_id) %}
INSERT INTO {{ table }} ({{ columns }}, {{ place }}, _load_id)
SELECT {{ columns }}, {{ place }}, {{ load_id }}
FROM {{ parsed }}
WHERE _fate = '' AND {{ these }}
    AND ({{ place }}) GLOBAL NOT IN (SELECT {{ place }} FROM {{ parsed }} WHERE _fate IN ('outranked', 'unchanged'))
{% endmacro %}

{% macro reject(rejects, parsed, is_rejected, these, load_id) %}
INSERT INTO {{ rejects }} (_load_ts, file_name, line_no, raw_text, error_class, field, _load_id)
SELECT {{ place }}, _raw_text, _fate, _field, {{ load_id }}
FROM {{ parsed }}
WHERE {{ is_rejected }} AND {{ these }}
    AND ({{ place }}) GLOBAL NOT IN (SELECT {{ place }} FROM {{ parsed }} WHERE _fate = 'kept')
{% endmacro %}
