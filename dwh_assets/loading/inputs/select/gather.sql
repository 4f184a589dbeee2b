{% macro rows(relation, columns, where) %}
SELECT {{ columns | listed('i') if columns else 'i.*' }} FROM {{ relation }} AS i WHERE {{ where }}
{% endmacro %}

{# The values give up their collation, so that the comparison takes that of the column and its index. #}
{% macro among_values(lookup) %}
{% set column, _, value = lookup.matches[0] %}
i.{{ column | quote }} = ANY(ARRAY(
    SELECT {{ value }} {{ 'COLLATE "default"' if lookup.table.stored[column].type == 'text' }} FROM {{ lookup.part }} AS s
))
{% endmacro %}

{# The map takes 64 bytes for a page of 8 kB, and work_mem counts in kB. #}
{% macro can_sweep(table, index) %}
SELECT to_regclass({{ index | literal }}) IS NOT NULL
    AND pg_relation_size({{ table.relation | literal }}) / 128 < setting::bigint * 1024
FROM pg_settings WHERE name = 'work_mem'
{% endmacro %}
