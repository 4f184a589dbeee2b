{# Each conversion gives NULL for a text that the type cannot hold exactly. #}
{% macro convert(field, text, re) %}
{% set conversion = field.rule.conversion %}
{% set number = "replaceOne(" ~ text ~ ", " ~ re.mark ~ ", '')" if "number" in field.rule.kinds else text %}
{% if conversion == "text" %}
{{ text }}
{% elif conversion == "nested" %}
replaceRegexpAll({{ text }}, {{ re.marked_number }}, '\\1')
{% elif conversion == "exact" %}
if(toString(accurateCastOrNull({{ number }}, {{ field.base }})) = {{ number }}, accurateCastOrNull({{ number }}, {{ field.base }}), NULL)
{% elif conversion == "float" %}
if(isFinite(toFloat64OrNull({{ number }})), toFloat64OrNull({{ number }}), NULL)
{% elif conversion == "decimal" %}
accurateCastOrNull(if(match({{ number }}, {{ field.pattern }}), {{ number }}, NULL), {{ field.base }})
{% elif conversion == "moment" %}
parseDateTime64BestEffortOrNull(if(match({{ text }}, {{ field.pattern }}), upper({{ text }}), NULL), {{ field.rule.precision }}, 'UTC')
{% endif %}
{% endmacro %}

{# Tells a value's JSON type from the first byte of its text. #}
{% macro is_kind(kind, token, re) %}
{% set first = "reinterpretAsUInt8(" ~ token ~ ")" %}
{% if kind == "string" %}
({{ first }} = ascii('"') AND NOT startsWith({{ token }}, {{ re.quoted_mark }}))
{% elif kind == "number" %}
({{ first }} BETWEEN ascii('-') AND ascii('9') OR startsWith({{ token }}, {{ re.quoted_mark }}))
{% elif kind == "boolean" %}
({{ first }} = ascii('t') OR {{ first }} = ascii('f'))
{% else %}
{{ first }} = ascii('{{ "[" if kind == "array" else "{" }}')
{% endif %}
{% endmacro %}

{% macro is_invalid(field, n, re) %}
NOT (
    empty(_token_{{ n }}) OR _token_{{ n }} = 'null'
    {% for kind in field.rule.kinds %}
    OR {{ is_kind(kind, "_token_" ~ n, re) }}
    {% endfor %}
)
{% if not field.is_optional %}
OR _value_{{ n }} IS NULL
{% if field.rule.conversion == "text" and not field.may_be_blank %}
OR empty(trimLeft(assumeNotNull(_value_{{ n }})))
{% endif %}
{% elif field.rule.conversion != "text" %}
OR (_value_{{ n }} IS NULL AND {{ field.text }} IS NOT NULL)
{% endif %}
{% if field.rule.conversion in ("text", "nested") %}
OR (_has_lone_surrogate AND position(_token_{{ n }}, {{ re.lone_surrogate }}) > 0)
{% endif %}
{% endmacro %}

{% macro parse(lines, fields, texts, re, usual_unknown) %}
{% set keys = fields | map(attribute="key") | join(", ") %}
SELECT
    {% for field in fields %}
    {% if field.is_optional %}
    _value_{{ loop.index }},
    {% else %}
    ifNull(_value_{{ loop.index }}, defaultValueOfTypeName({{ field.base }})),
    {% endif %}
    {% endfor %}
    file_name, line_no, _load_ts,
    multiIf(NOT _is_object, 'not_an_object', _missing > 0, 'keyset_mismatch', _invalid > 0, 'field_invalid', '') AS _class,
    [{{ keys }}][multiIf(NOT _is_object, 0, _missing > 0, _missing, _invalid)],
    if(_class = '', '', raw_text),
    if(_is_usual, [{{ usual_unknown | join(", ") }}], arrayFilter(key -> key NOT IN ({{ keys }}), _pairs.1))
FROM (
    SELECT
        *,
        multiIf(
            {% for field in fields %}
            {{ "0" if field.is_optional else field.text ~ " IS NULL AND _token_" ~ loop.index ~ " = ''" }}, {{ loop.index }},
            {% endfor %}
            0
        ) AS _missing,
        multiIf(
            {% for field in fields %}
            {{ is_invalid(field, loop.index, re) }}, {{ loop.index }},
            {% endfor %}
            0
        ) AS _invalid,
        if(
            _is_plain,
            _missing = 0 OR isValidJSON(raw_text),
            (notEmpty(_pairs) OR JSONType(_odd) = 'Object') AND NOT match(_odd, {{ re.marked_key }})
        ) AS _is_object
    FROM (
        SELECT
            *
            {% for field in fields %}
            , {{ convert(field, field.text, re) }} AS _value_{{ loop.index }}
            , (_pairs.2)[indexOf(_pairs.1, {{ field.key }})] AS _token_{{ loop.index }}
            {% endfor %}
        FROM (
            SELECT
                *,
                JSONExtract(if(_is_plain, raw_text, _odd), {{ texts }}) AS _texts,
                if(_is_plain, [], JSONExtractKeysAndValuesRaw(_odd)) AS _pairs
            FROM (
                SELECT
                    *,
                    {# What is added and cut off again gives the last search a match, so that it never starts inside
                       a string or a surrogate pair. #}
                    multiIf(
                        _is_plain, '',
                        NOT match(_line, {{ re.has_long_number }}), _line,
                        substring(replaceRegexpAll(_line || ' 0', {{ re.next_number }}, {{ re.marked }}), 1, -7)
                    ) AS _odd
                FROM (
                    SELECT
                        file_name, line_no, raw_text, _load_ts,
                        if(multiSearchAny(raw_text, ['\\ud', '\\uD']), NOT isValidJSON(raw_text), 0) AS _has_lone_surrogate,
                        {{ "match(raw_text, " ~ re.usual ~ ") > _has_lone_surrogate" if "usual" in re else "0" }} AS _is_usual,
                        if(_is_usual, 1, match(raw_text, {{ re.plain }}) > _has_lone_surrogate) AS _is_plain,
                        multiIf(
                            _is_plain, '',
                            NOT _has_lone_surrogate, raw_text,
                            substring(replaceRegexpAll(raw_text || ' \\ud800', {{ re.next_lone_surrogate }}, '\\1' || {{ re.lone_surrogate }}), 1, -4)
                        ) AS _line
                    FROM {{ lines }}
                )
            )
        )
    )
)
{# With its levels merged into one expression, or compiled, it takes three times as long. #}
SETTINGS query_plan_merge_expressions = 0, compile_expressions = 0
{% endmacro %}
