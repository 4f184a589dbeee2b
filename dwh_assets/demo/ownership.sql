{#
  Every object that a user can make, with its columns, grants and comment, as a text that does not depend on its oid.
  Left out is what a load makes as it goes: its indexes and views, and the objects in meta and changes that are named after a table.
#}
{% macro objects(own_index, own_comment) %}
WITH made AS (
    SELECT classid, objid, o.type, o.identity
    FROM (
        SELECT classid, objid FROM pg_depend WHERE objid >= 16384
        EXCEPT SELECT classid, objid FROM pg_depend WHERE deptype IN ('i', 'e')
        UNION SELECT tableoid, oid FROM pg_namespace WHERE oid >= 16384 AND nspname !~ '^pg_'
    ) AS d, pg_identify_object(classid, objid, 0) AS o
    WHERE coalesce(o.schema, '') !~ '^pg_' AND coalesce(o.name, '') !~ {{ own_index | literal }}
        AND objid NOT IN (SELECT objoid FROM pg_description WHERE strpos(description, {{ own_comment | literal }}) = 1)
        AND NOT (o.type IN ('table', 'sequence') AND o.identity ~ '^(meta|changes)[.]"\w+[.]\w+"$')
)
SELECT 1, format('the %s %s', type, identity) FROM made
UNION ALL
SELECT 2, format('the column %s.%I', identity, attname)
FROM made JOIN pg_attribute ON attrelid = objid AND type = 'table' AND attnum > 0 AND NOT attisdropped
UNION ALL
SELECT 3, format('a comment on %s', o.identity)
FROM made JOIN pg_description ON (classoid, objoid) = (classid, objid), pg_identify_object(classid, objid, objsubid) AS o
UNION ALL
SELECT 4, format('a grant on %s', identity) FROM made JOIN pg_class AS c ON c.oid = objid AND relacl IS NOT NULL
ORDER BY 1, 2
{% endmacro %}

{% macro drop_everything() %}
DO $$
DECLARE name text;
BEGIN
    FOR name IN SELECT nspname FROM pg_namespace WHERE nspname !~ '^(pg_.*|information_schema)$' LOOP
        EXECUTE format('DROP SCHEMA %I CASCADE', name);
    END LOOP;
    CREATE SCHEMA public;
    GRANT USAGE ON SCHEMA public TO public;
END $$
{% endmacro %}

{% macro in_clickhouse() %}
SELECT 'table', database || '.' || name FROM system.tables
WHERE lower(database) NOT IN ('system', 'information_schema') AND NOT is_temporary
UNION ALL
SELECT 'function', name FROM system.functions WHERE origin = 'SQLUserDefined'
{% endmacro %}
