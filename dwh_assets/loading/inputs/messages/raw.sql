{# On ClickHouse. #}
{% macro split(pieces, load_id, moment) %}
SELECT name, first_line + place - 1, line, {{ load_id }}, toDateTime64({{ moment }}, 3, 'UTC')
FROM (SELECT toLowCardinality(name) AS name, first_line, splitByChar('\n', piece) AS lines FROM {{ pieces }})
ARRAY JOIN lines AS line, arrayEnumerate(lines) AS place
WHERE startsWith(line, '{') OR NOT match(line, '^[ \\t\\r\\v\\f]*$')
{% endmacro %}

{# The rest are on the warehouse. #}
{% macro last_arrival() %}
SELECT max(arrived_at) FROM meta.message_files WHERE table_name = %s
{% endmacro %}

{% macro abandoned() %}
SELECT arrived_at FROM meta.message_arrivals WHERE table_name = %s AND NOT is_expired AND line_count IS NULL
{% endmacro %}

{% macro abandon() %}
DELETE FROM meta.message_arrivals WHERE table_name = %s AND NOT is_expired AND line_count IS NULL
{% endmacro %}

{% macro complete() %}
UPDATE meta.message_arrivals SET line_count = %s WHERE table_name = %s AND NOT is_expired AND arrived_at = %s
{% endmacro %}

{% macro expire() %}
UPDATE meta.message_arrivals SET is_expired = true
WHERE table_name = %s AND NOT is_expired AND (arrived_at AT TIME ZONE 'UTC')::date = ANY(%s::date[])
{% endmacro %}
