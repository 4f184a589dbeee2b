{% macro repeated(rows, columns) %}
SELECT {{ columns | listed('k') }} FROM {{ rows }} AS k GROUP BY {{ columns | listed('k') }} HAVING count(*) > 1
{% endmacro %}

{% macro duplicates(subject) %}
SELECT {{ subject.day | day_of('r') }}, 'the key is repeated', {{ subject.types | listed('r') }}
FROM {{ subject.rows }} AS r
JOIN ({{ repeated(subject.rows, subject.key) }}) AS twice ON {{ subject.key | matched('r', 'twice') }}
{% endmacro %}

{% macro surrogates(subject, column, business_key) %}
{% set shown = ([column] + business_key | list) | listed('r') %}
SELECT {{ subject.day | day_of('r') }} AS _day, 'the surrogate key is missing' AS _problem, {{ shown }}
FROM {{ subject.table }} AS r WHERE r.{{ column | quote }} IS NULL
{% for columns, problem in [([column], 'one surrogate key has two rows'), (business_key, 'one business key has two rows')] %}
UNION ALL
SELECT {{ subject.day | day_of('r') }}, {{ problem | literal }}, {{ shown }}
FROM {{ subject.table }} AS r
JOIN ({{ repeated(subject.table, columns) }}) AS twice ON {{ columns | matched('r', 'twice') }}
{% endfor %}
{% endmacro %}
