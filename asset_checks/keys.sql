{% macro repeated(rows, columns) %}
SELECT {{ columns | listed('k') }} FROM {{ rows }} AS k GROUP BY {{ columns | listed('k') }} HAVING count(*) > 1
{% endmacro %}

{% macro duplicates(subject) %}
SELECT {{ subject.table.day_sql }}, 'the key is repeated'::text, {{ subject.table.types | listed('r') }}
FROM {{ subject.rows }} AS r
JOIN ({{ repeated(subject.rows, subject.table.key) }}) AS twice ON {{ subject.table.key | matched('r', 'twice') }}
{% endmacro %}

{% macro surrogates(subject, column, business_key) %}
{% set shown = ([column] + business_key | list) | listed('r') %}
SELECT {{ subject.table.day_sql }} AS _day, 'the surrogate key is missing' AS _problem, {{ shown }}
FROM {{ subject.table.relation }} AS r WHERE r.{{ column | quote }} IS NULL
{% for columns, problem in [([column], 'one surrogate key has two rows'), (business_key, 'one business key has two rows')] %}
UNION ALL
SELECT {{ subject.table.day_sql }}, {{ problem | literal }}, {{ shown }}
FROM {{ subject.table.relation }} AS r
JOIN ({{ repeated(subject.table.relation, columns) }}) AS twice ON {{ columns | matched('r', 'twice') }}
{% endfor %}
{% endmacro %}
