{# A function in C is taken at its word, unless it returns rows, as those do that run a query which they are given. #}
{% macro functions() %}
SELECT
    nspname, proname, nspname = ANY(current_schemas(true)), definition,
    CASE WHEN aggregated IS NOT NULL OR lanname IN ('sql', 'plpgsql') THEN definition || E'\n' || prosrc END,
    coalesce((SELECT setting FROM unnest(proconfig) AS setting WHERE setting ~ '^search_path='), ''),
    provolatile = 'v' OR (provolatile = 's' AND (proretset OR lanname NOT IN ('c', 'internal'))),
    provolatile = 'i', false
FROM (
    SELECT *, coalesce(aggregated, pg_get_functiondef(function_id)) AS definition
    FROM (
        SELECT p.oid AS function_id, nspname, proname, lanname, coalesce(prosrc, '') AS prosrc, proconfig, provolatile, proretset, (
            SELECT format('%%s() %%s() %%L', aggtransfn, aggfinalfn, agginitval) FROM pg_aggregate WHERE aggfnoid = p.oid
        ) AS aggregated
        FROM pg_proc AS p JOIN pg_namespace AS n ON n.oid = pronamespace JOIN pg_language AS l ON l.oid = prolang
        WHERE proname = ANY(%s::name[]) AND (nspname <> 'pg_catalog' OR provolatile = 'v') AND nspname !~ '^pg_temp'
    ) AS found
) AS defined
{% endmacro %}

{% macro relations() %}
SELECT
    nspname, relname, nspname = ANY(current_schemas(true)),
    concat(CASE WHEN relkind = 'v' THEN pg_get_viewdef(c.oid) END, (
        SELECT string_agg(attname || ' ' || format_type(atttypid, atttypmod), ', ' ORDER BY attnum)
        FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped
    )),
    CASE WHEN relkind = 'v' AND NOT is_system THEN pg_get_viewdef(c.oid) END, '',
    is_system OR NOT (has_schema_privilege(relnamespace, 'USAGE') AND has_table_privilege(c.oid, 'SELECT')),
    false, relkind <> 'v'
FROM pg_class AS c JOIN (
    SELECT oid AS schema_id, nspname, nspname IN ('pg_catalog', 'information_schema') AS is_system FROM pg_namespace
) AS n ON schema_id = relnamespace
WHERE relname = ANY(%s::name[]) AND relkind IN ('r', 'p', 'f', 'm', 'v') AND nspname !~ '^pg_temp'
{% endmacro %}

{% macro fingerprint(relation) %}
SELECT count(*), coalesce(sum(('x' || left(md5(ROW(t.*)::text), 15))::bit(60)::bigint), 0) FROM {{ relation }} AS t
{% endmacro %}

{% macro with_partitions() %}
WITH RECURSIVE family (member) AS (
    SELECT c.oid FROM pg_class AS c JOIN pg_namespace AS n ON n.oid = relnamespace WHERE nspname || '.' || relname = ANY(%s)
    UNION ALL
    SELECT inhrelid FROM pg_inherits JOIN family ON inhparent = member
)
SELECT member FROM family
{% endmacro %}

{% macro activity(pg_class) %}
SELECT
    sum(relfilenode::bigint),
    sum(pg_stat_get_tuples_inserted(oid) + pg_stat_get_tuples_updated(oid) + pg_stat_get_tuples_deleted(oid))
FROM {{ pg_class }} WHERE oid = ANY(%s::oid[])
{% endmacro %}

{# Enums and character types count as text, as they do in a source. #}
{% macro other_types() %}
SELECT name, format_type(atttypid, atttypmod)
FROM (SELECT unnest(%s::text[]) AS name, unnest(%s::text[])::regtype AS declared) AS columns
LEFT JOIN pg_attribute ON attrelid = %s::regclass AND attname = name AND NOT attisdropped
LEFT JOIN pg_type AS t ON t.oid = atttypid
WHERE (declared IN (atttypid, typbasetype) OR (declared = 'text'::regtype AND typcategory IN ('S', 'E'))) IS NOT TRUE
{% endmacro %}
