{# The map takes 64 bytes for a page of 8 kB, and work_mem counts in kB. #}
{% macro can_sweep(table, index) %}
SELECT to_regclass({{ index | literal }}) IS NOT NULL
    AND pg_relation_size({{ table.relation | literal }}) / 128 < setting::bigint * 1024
FROM pg_settings WHERE name = 'work_mem'
{% endmacro %}
