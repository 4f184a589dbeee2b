{% macro own_columns(oid) %}
SELECT attname::text FROM pg_attribute
WHERE attrelid = {{ oid }} AND attnum > 0 AND NOT attisdropped AND attinhcount = 0 ORDER BY attnum
{% endmacro %}

{# A partition is read through its parent, and so is an INHERITS child that adds no column. #}
{% macro is_part(oid) %}
(EXISTS (SELECT 1 FROM pg_inherits WHERE inhrelid = {{ oid }}) AND NOT EXISTS ({{ own_columns(oid) }}))
{% endmacro %}

{# The nearest come first. #}
{% macro ancestors(oid) %}
WITH RECURSIVE above (ancestor) AS (
    SELECT inhparent FROM pg_inherits WHERE inhrelid = {{ oid }}
    UNION SELECT inhparent FROM pg_inherits JOIN above ON inhrelid = ancestor
)
SELECT ancestor FROM above WHERE NOT {{ is_part('ancestor') }}
{% endmacro %}

{% macro relations() %}
SELECT
    c.oid, n.nspname, c.relname, c.relkind NOT IN ('r', 'p'), obj_description(c.oid, 'pg_class'),
    ARRAY({{ ancestors('c.oid') }})::bigint[], ARRAY({{ own_columns('c.oid') }})
FROM pg_class AS c JOIN pg_namespace AS n ON n.oid = c.relnamespace
WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND n.nspname !~ '^(pg_.*|information_schema)$'
    AND NOT {{ is_part('c.oid') }}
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

{# Those of the table and of all its partitions and children. The last column tells whether one covers all the rows. #}
{% macro foreign_keys(oid) %}
WITH RECURSIVE family (member) AS (
    SELECT {{ oid }}::oid UNION SELECT inhrelid FROM pg_inherits JOIN family ON inhparent = member
),
with_rows AS (
    SELECT member FROM family
    WHERE pg_relation_size(member) > 0 OR NOT EXISTS (SELECT 1 FROM pg_inherits WHERE inhparent = member)
)
SELECT
    CASE WHEN {{ is_part('f.confrelid') }} THEN ({{ ancestors('f.confrelid') }} LIMIT 1) ELSE f.confrelid END,
    {{ names('f.conrelid', 'f.conkey') }}, {{ names('f.confrelid', 'f.confkey') }}, bool_and(f.convalidated),
    array_agg(f.conrelid) @> ARRAY(SELECT member FROM with_rows)
FROM pg_constraint AS f JOIN family ON member = f.conrelid
WHERE f.contype = 'f'
GROUP BY 1, 2, 3
ORDER BY min(f.conkey), min(f.conname::text)
{% endmacro %}
