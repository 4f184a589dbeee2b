{% macro views_on(oid) %}
SELECT DISTINCT r.ev_class FROM pg_depend AS d JOIN pg_rewrite AS r ON r.oid = d.objid
WHERE d.classid = 'pg_rewrite'::regclass AND d.refobjid = {{ oid }} AND r.ev_class <> {{ oid }} AND r.rulename = '_RETURN'
{% endmacro %}

{# What depends on a relation and could not be made again: all but views, plain indexes and its own parts. #}
{% macro fixtures(oid) %}
SELECT pg_describe_object(classid, objid, 0) FROM pg_depend
WHERE refclassid = 'pg_class'::regclass AND refobjid = {{ oid }} AND deptype <> 'i'
    AND NOT (classid = 'pg_rewrite'::regclass AND objid IN (SELECT oid FROM pg_rewrite WHERE rulename = '_RETURN'))
    AND NOT (classid = 'pg_class'::regclass AND objid IN (SELECT indexrelid FROM pg_index))
UNION
SELECT pg_describe_object(classid, objid, objsubid) FROM pg_depend
WHERE refclassid = 'pg_type'::regclass AND deptype = 'n' AND refobjid = (SELECT reltype FROM pg_class WHERE oid = {{ oid }})
UNION
SELECT 'row-level security' FROM pg_class AS c WHERE oid = {{ oid }} AND row_to_json(c) ->> 'relrowsecurity' = 'true'
ORDER BY 1
{% endmacro %}

{% macro relation(oid) %}
SELECT
    relname,
    CASE relkind WHEN 'v' THEN 'view' WHEN 'm' THEN 'materialized view' ELSE 'table' END,
    format('%I.%I', nspname, relname),
    coalesce(' WITH (' || array_to_string(reloptions, ', ') || ')', '') || ' AS ' || pg_get_viewdef(c.oid)
FROM pg_class AS c JOIN pg_namespace AS n ON n.oid = relnamespace WHERE c.oid = {{ oid }}
{% endmacro %}

{# Views of two schemas may have one name, so each is renamed. #}
{% macro retire(one, schema) %}
ALTER {{ one.kind }} {{ one.name }} SET SCHEMA {{ schema }};
ALTER {{ one.kind }} {{ schema }}.{{ one.own_name | quote }} RENAME TO retired_{{ one.oid }}
{% endmacro %}

{% macro grantee(entry) %}
CASE {{ entry }}.grantee WHEN 0 THEN 'PUBLIC' ELSE quote_ident(pg_get_userbyid({{ entry }}.grantee)) END
{%- endmacro %}

{# The statements that give a new relation all that this one has, each with the column that it needs, if any. #}
{% macro belongings(oid, kind, name, own_index) %}
WITH parts AS (
    SELECT 0 AS number, NULL::name AS attname, relacl AS acl, relowner FROM pg_class WHERE oid = {{ oid }}
    UNION ALL
    SELECT attnum, attname, attacl, NULL FROM pg_attribute WHERE attrelid = {{ oid }} AND attnum > 0 AND NOT attisdropped
)
SELECT attname, format(
    'GRANT %s %s ON %s TO %s%s', (entry).privilege_type, '(' || quote_ident(attname) || ')', {{ name | literal }},
    {{ grantee('(entry)') }}, CASE WHEN (entry).is_grantable THEN ' WITH GRANT OPTION' END
)
FROM (SELECT attname, relowner, aclexplode(acl) AS entry FROM parts) AS entries WHERE (entry).grantee IS DISTINCT FROM relowner
UNION ALL
SELECT attname, format(
    'COMMENT ON %s %s%s IS %L', CASE number WHEN 0 THEN {{ kind | literal }} ELSE 'COLUMN' END, {{ name | literal }},
    '.' || quote_ident(attname), description
)
FROM parts JOIN pg_description ON (classoid, objoid, objsubid) = ('pg_class'::regclass, {{ oid }}, number)
UNION ALL
SELECT NULL, pg_get_indexdef(indexrelid) FROM pg_index JOIN pg_class ON pg_class.oid = indexrelid
WHERE indrelid = {{ oid }} AND relname !~ {{ own_index | literal }}
UNION ALL
SELECT NULL, format('ALTER TABLE %s OWNER TO %I', {{ name | literal }}, pg_get_userbyid(relowner))
FROM parts WHERE pg_get_userbyid(relowner) <> current_user AND number = 0
{% endmacro %}

{# A new relation may have got default privileges that the old one had lost. #}
{% macro revocations(name) %}
SELECT DISTINCT format('REVOKE ALL ON %s FROM %s', {{ name | literal }}, {{ grantee('(entry)') }})
FROM (SELECT relowner, aclexplode(relacl) AS entry FROM pg_class WHERE oid = {{ name | literal }}::regclass) AS entries
WHERE (entry).grantee <> relowner
{% endmacro %}

{% macro views_that_use() %}
SELECT DISTINCT nspname || '.' || relname
FROM pg_attribute AS a
JOIN pg_depend AS d ON (d.classid, d.refobjid, d.refobjsubid) = ('pg_rewrite'::regclass, a.attrelid, a.attnum)
JOIN pg_rewrite AS r ON r.oid = d.objid JOIN pg_class AS c ON c.oid = r.ev_class JOIN pg_namespace AS n ON n.oid = relnamespace
WHERE a.attrelid = %s::regclass AND a.attname::text = ANY(%s) ORDER BY 1
{% endmacro %}
