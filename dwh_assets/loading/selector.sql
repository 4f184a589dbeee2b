{% macro typed(name, type, casts) %}
{% set functions = casts.get(name, []) %}
{% for function in functions | reverse %}{{ function }}({% endfor %}raw.{{ name | quote }}{{ ')' * functions | length }}::{{ type }}
{%- endmacro %}

{% macro first_bad(types, casts, want_value) %}
CASE WHEN false THEN NULL::text
{% for name, type in types.items() if casts.get(name) %}
    WHEN raw.{{ name | quote }} IS NOT NULL AND {{ typed(name, type, casts) }} IS NULL
    THEN {% if want_value %}raw.{{ name | quote }}::text{% else %}{{ name | literal }}{% endif %}

{% endfor %}
END
{%- endmacro %}

{# A narrowed SELECT starts from just the part's rows. Its filter would then only upset the order of joins. #}
{% macro one_pass(select, returned, types, casts, where, with_bad_values, filters_last) %}
SELECT * FROM (
    SELECT
    {% for name, type in types.items() %}
        {{ typed(name, type, casts) }} AS {{ name | quote }}{{ ',' if not loop.last }}
    {% endfor %}
    {% if with_bad_values %}
        , {{ first_bad(types, casts, false) }} AS _bad_column, {{ first_bad(types, casts, true) }} AS _raw_value
    {% endif %}
    FROM ({{ select.lstrip() }}) AS raw {% if returned %}({{ returned | listed }}){% endif %} {{ 'OFFSET 0' if filters_last }}
) AS q
WHERE {{ where }}
{% endmacro %}

{# It takes the value in its own type, since a detour through text would refuse 1.5 as an integer. #}
{% macro cast_function(name, type) %}
CREATE OR REPLACE FUNCTION {{ name }}(value anyelement) RETURNS {{ type }} LANGUAGE plpgsql STABLE STRICT AS $$
BEGIN
    RETURN value::{{ type }};
EXCEPTION WHEN data_exception THEN
    RETURN NULL;
END $$
{% endmacro %}

{# Equal rows of a table without a key are numbered. They are always in the same part. #}
{% macro with_row_key(select, key, columns) %}
{% if key %}
SELECT k.*, md5(ROW({{ key | listed('k') }})::text)::uuid AS row_key FROM ({{ select }}) AS k
{% else %}
{% set hash = 'md5(ROW(' ~ columns | listed('k') ~ ')::text) COLLATE "C"' %}
SELECT k.*, md5({{ hash }} || row_number() OVER (PARTITION BY {{ hash }}))::uuid AS row_key FROM ({{ select }}) AS k
{% endif %}
{% endmacro %}
