{% macro functions(name, type, kind, gives_the_day) %}
CREATE OR REPLACE FUNCTION {{ name }}(value text) RETURNS {{ type }} LANGUAGE plpgsql STABLE STRICT AS $$
DECLARE
    typed {{ type }};
BEGIN
    {% if kind == 'number' and not type.startswith(('real', 'double', 'float')) %}
    typed := value::numeric;
    {# A cast rounds without a word. Only the noise of a spreadsheet's arithmetic may be rounded away. #}
    RETURN CASE WHEN abs(typed - value::numeric) < 1e-7 THEN typed END;
    {% elif gives_the_day %}
    typed := value::{{ type }};
    {# A day outside these years is a slip of the pen. #}
    RETURN CASE WHEN typed >= DATE '1900-01-01' AND typed < DATE '2200-01-01' THEN typed END;
    {% else %}
    RETURN value::{{ type }};
    {% endif %}
EXCEPTION WHEN data_exception THEN
    RETURN NULL;
END $$;

CREATE OR REPLACE FUNCTION {{ name }}_left(value text) RETURNS text LANGUAGE plpgsql STABLE STRICT AS $$
BEGIN
    RETURN CASE WHEN value::{{ type }} IS NOT NULL THEN value || ' (unreadable)' END;
EXCEPTION WHEN data_exception THEN
    RETURN value;
END $$
{% endmacro %}

{% macro number(value, pattern, mark, thousands) %}
CASE
    WHEN {{ value }} ~ '^-?[0-9]+([{{ mark }}][0-9]+)?$' THEN replace({{ value }}, ',', '.')
    WHEN {{ value }} ~* $re${{ pattern }}$re$
    THEN CASE WHEN {{ value }} ~ '^[-−(]|-$' THEN '-' ELSE '' END
        || translate(btrim({{ value }}, '+-−() '), {{ (mark ~ thousands ~ " '’") | literal }}, '.')
END
{% endmacro %}

{% macro moment(value, as_it_is, rewrites, time) %}
CASE
    WHEN {{ value }} ~* $re${{ as_it_is }}$re$ THEN {{ value }}
    {% for pattern, iso in rewrites.items() %}
    WHEN {{ value }} ~* $re${{ pattern }}{{ time }}$re$
    THEN regexp_replace({{ value }}, $re${{ pattern }}$re$, $re${{ iso }}$re$, 'i')
    {% endfor %}
END
{% endmacro %}

{% macro in_zone(iso, value, has_zone, zone) %}
{{ iso }} || CASE WHEN {{ value }} ~* $re${{ has_zone }}$re$ THEN '' ELSE {{ (' ' ~ zone) | literal }} END
{% endmacro %}
