{% macro reshaped(name) %}
UPDATE meta.tables SET version = 'migrated' WHERE table_name = {{ name | literal }}
{% endmacro %}

{# Its count of publishes and its sequence stay, so that a later table of the same name repeats neither. #}
{% macro dropped(name) %}
UPDATE meta.tables SET version = NULL WHERE table_name = {{ name | literal }};
{% for records in ('meta.days', 'meta.publishes', 'dq.results', 'dq.rejects') %}
DELETE FROM {{ records }} WHERE table_name = {{ name | literal }};
{% endfor %}
DROP TABLE IF EXISTS changes.{{ name | quote }}
{% endmacro %}
