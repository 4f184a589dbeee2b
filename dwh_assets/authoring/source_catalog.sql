{# A partition is read through its parent. #}
{% macro relations() %}
SELECT c.oid, n.nspname, c.relname, c.relkind NOT IN ('r', 'p'), obj_description(c.oid, 'pg_class')
FROM pg_class AS c JOIN pg_namespace AS n ON n.oid = c.relnamespace
WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND n.nspname !~ '^(pg_.*|information_schema)$'
    AND NOT EXISTS (SELECT 1 FROM pg_inherits WHERE inhrelid = c.oid)
ORDER BY 2, 3
{% endmacro %}

{% macro columns(oid) %}
SELECT
    a.attname, a.attnotnull OR t.typnotnull, col_description(a.attrelid, a.attnum),
    has_column_privilege(a.attrelid, a.attnum, 'SELECT') AND has_schema_privilege(c.relnamespace, 'USAGE')
FROM pg_attribute AS a JOIN pg_type AS t ON t.oid = a.atttypid JOIN pg_class AS c ON c.oid = a.attrelid
WHERE a.attrelid = {{ oid }} AND a.attnum > 0 AND NOT a.attisdropped
ORDER BY a.attnum
{% endmacro %}

{% macro names(oid, numbers) %}
ARRAY(
    SELECT a.attname::text
    FROM unnest({{ numbers }}) WITH ORDINALITY AS k (number, place)
    JOIN pg_attribute AS a ON a.attrelid = {{ oid }} AND a.attnum = k.number
    ORDER BY k.place
)
{% endmacro %}

{# The primary key comes first. #}
{% macro unique_keys(oid) %}
SELECT {{ names('i.indrelid', '(i.indkey::smallint[])[0:i.indnkeyatts - 1]') }}
FROM pg_index AS i
WHERE i.indrelid = {{ oid }} AND i.indisunique AND i.indisvalid AND i.indpred IS NULL AND i.indexprs IS NULL
ORDER BY i.indisprimary DESC, i.indnkeyatts, i.indexrelid
{% endmacro %}

{% macro foreign_keys(oid) %}
SELECT f.confrelid, {{ names('f.conrelid', 'f.conkey') }}, {{ names('f.confrelid', 'f.confkey') }}, f.convalidated
FROM pg_constraint AS f
WHERE f.conrelid = {{ oid }} AND f.contype = 'f'
    AND NOT EXISTS (SELECT 1 FROM pg_inherits WHERE inhrelid = f.confrelid)
ORDER BY f.conkey, f.conname
{% endmacro %}
