{% macro state() %}
SELECT
    name, role, role_id IS NOT NULL, relname IS NOT NULL,
    role_id IN (SELECT grantee FROM aclexplode(nspacl) WHERE privilege_type = 'USAGE'),
    role_id IN (SELECT grantee FROM aclexplode(relacl) WHERE privilege_type = 'SELECT')
FROM (
    SELECT name, role, CASE role WHEN 'public' THEN 0::oid ELSE r.oid END AS role_id
    FROM (SELECT unnest(%s::text[]) AS name, unnest(%s::text[]) AS role) AS pairs LEFT JOIN pg_roles AS r ON rolname = role
) AS wanted
LEFT JOIN (pg_class JOIN pg_namespace AS n ON n.oid = relnamespace) ON name = nspname || '.' || relname
ORDER BY 1, 2
{% endmacro %}
