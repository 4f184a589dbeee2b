{% macro found() %}
SELECT n.oid IS NOT NULL, relkind, obj_description(c.oid, 'pg_class')
FROM (SELECT 1) AS one
LEFT JOIN pg_namespace AS n ON nspname = %(schema)s
LEFT JOIN pg_class AS c ON relnamespace = n.oid AND relname = %(name)s
{% endmacro %}

{% macro grants() %}
SELECT format(
    'GRANT %%s ON %%s TO %%s', (acl).privilege_type, view_id::regclass,
    CASE (acl).grantee WHEN 0 THEN 'PUBLIC' ELSE quote_ident(pg_get_userbyid((acl).grantee)) END
) || CASE WHEN (acl).is_grantable THEN ' WITH GRANT OPTION' ELSE '' END
FROM (SELECT oid AS view_id, aclexplode(relacl) AS acl FROM pg_class WHERE oid = %s::regclass) AS given
{% endmacro %}

{% macro made() %}
WITH named AS (
    SELECT c.oid, relkind, nspname || '.' || relname AS name FROM pg_class AS c JOIN pg_namespace AS n ON n.oid = relnamespace
)
SELECT v.name, array_agg(coalesce(t.name, ''))
FROM named AS v
JOIN pg_rewrite AS r ON ev_class = v.oid
JOIN pg_depend AS d ON (classid, objid) = (r.tableoid, r.oid)
LEFT JOIN named AS t ON t.oid = refobjid
WHERE v.relkind = 'v' AND obj_description(v.oid, 'pg_class') LIKE %s
GROUP BY 1 ORDER BY 1
{% endmacro %}
