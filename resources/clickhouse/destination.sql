{# `cells` are by the beginning of the note that a row gets if that cell does not fit. #}
{% macro marked(rows, cells, day, load_id, now) %}
SELECT
    {% for cell in cells.values() %}
    {{ cell.value }},
    {% endfor %}
    multiIf(
        {% for note, cell in cells.items() %}
        NOT ({{ cell.fits }}), {{ note }} || ifNull({{ day }}, ''),
        {% endfor %}
        {{ load_id }}
    ),
    toDateTime64({{ now }}, 3, 'UTC')
FROM {{ rows }}
{% endmacro %}

{% macro figures(day, texts, separator, rows) %}
SELECT {{ day }}, count(), sum(toUInt128(bitShiftRight(halfMD5(arrayStringConcat([{{ texts | join(", ") }}], {{ separator }})), 4)))
FROM {{ rows }}
GROUP BY 1
{% endmacro %}

{# The days that get a staged row, and those that have a row with a staged key. #}
{% macro touched(table, stage, key, day, deleted) %}
SELECT {{ day }} FROM {{ stage }} WHERE _load_id != {{ deleted }}
UNION DISTINCT
SELECT {{ day }} FROM {{ table }} WHERE ({{ key }}) GLOBAL IN (SELECT {{ key }} FROM {{ stage }})
{% endmacro %}

{# A swap that was cut short can have left a row in the table twice. #}
{% macro keep_others(table, stage, key, on_days) %}
INSERT INTO {{ stage }} SELECT * FROM {{ table }}
WHERE {{ on_days }} AND ({{ key }}) GLOBAL NOT IN (SELECT {{ key }} FROM {{ stage }})
LIMIT 1 BY {{ key }}
{% endmacro %}
