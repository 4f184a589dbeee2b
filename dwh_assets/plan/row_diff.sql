{% macro texts(columns) %}ARRAY[{% for name in columns %}r.{{ name | quote }}::text COLLATE "C"{{ ', ' if not loop.last }}{% endfor %}]::text[]{% endmacro %}

{# Equal keys are numbered, so that rows without a unique key pair off too. #}
{% macro side(rows, key, others) %}
SELECT keys, others, row_number() OVER (PARTITION BY keys::text ORDER BY others::text) AS place
FROM (SELECT {{ texts(key) }} AS keys, {{ texts(others) }} AS others FROM {{ rows }} AS r) AS spelled
{% endmacro %}

{% macro paired(old, new, key, others, numbers) %}
SELECT CASE WHEN kind = 'same' AND changed <> '{}' THEN 'changed' ELSE kind END AS kind, keys, before, after, changed
FROM (
    SELECT
        CASE WHEN o.place IS NULL THEN 'added' WHEN n.place IS NULL THEN 'removed' ELSE 'same' END::text AS kind,
        coalesce(n.keys, o.keys) AS keys, o.others AS before, n.others AS after,
        array_remove(ARRAY[NULL{% for name in others %}{% set as = '::numeric' if name in numbers else '' %},
            CASE WHEN o.place = n.place AND o.others[{{ loop.index }}]{{ as }} IS DISTINCT FROM n.others[{{ loop.index }}]{{ as }} THEN {{ name | literal }} END
        {% endfor %}]::text[], NULL) AS changed
    FROM ({{ side(old, key, others) }}) AS o
    FULL JOIN ({{ side(new, key, others) }}) AS n ON o.keys::text = n.keys::text AND o.place = n.place
) AS pairs
{% endmacro %}

{% macro samples(most) %}
{% for kind in ('changed', 'added', 'removed') %}
(SELECT kind, keys, before, after, changed FROM paired WHERE kind = '{{ kind }}' ORDER BY keys::text LIMIT {{ most }})
{{ 'UNION ALL' if not loop.last }}
{% endfor %}
{% endmacro %}
