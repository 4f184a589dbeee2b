"""What is known of PostgreSQL's own functions and types. Of any other function, only the server can tell."""

import re

from resources.sql import comparable


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


AGGREGATES = _names("""
    array_agg avg bit_and bit_or bit_xor bool_and bool_or corr count covar_pop covar_samp every grouping json_agg
    json_object_agg jsonb_agg jsonb_object_agg max median min mode percentile_cont percentile_disc range_agg
    range_intersect_agg regr_avgx regr_avgy regr_count regr_intercept regr_r2 regr_slope regr_sxx regr_sxy regr_syy
    stddev stddev_pop stddev_samp string_agg sum var_pop var_samp variance xmlagg any_value
    cume_dist dense_rank first_value lag last_value lead nth_value ntile percent_rank rank row_number
""")
SUMMING = frozenset(name for name in AGGREGATES if name.startswith(("sum", "avg", "std", "var", "co", "regr"))) - {
    "count"
}
# The columns of each function that returns rows. One without any has a single column, named after its alias.
SET_RETURNING: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(
        _names("""
            generate_series generate_subscripts json_object_keys jsonb_object_keys jsonb_path_query regexp_matches
            regexp_split_to_table string_to_table unnest
        """),
        (),
    ),
    **{f"{kind}_array_elements{text}": ("value",) for kind in ("json", "jsonb") for text in ("", "_text")},
    **{f"{kind}_each{text}": ("key", "value") for kind in ("json", "jsonb") for text in ("", "_text")},
}
# These give another result at another moment.
VOLATILE = _names("""
    clock_timestamp currval gen_random_uuid lastval nextval now random statement_timestamp timeofday
    transaction_timestamp txid_current
""")
# These give NULL for any NULL argument.
STRICT = _names("abs btrim ceil date date_part date_trunc floor initcap left length lower md5 right round substr upper")
# These give the same result for the same arguments, under the settings that the warehouse keeps fixed.
SCALARS = STRICT | _names("""
    acos age array array_append array_cat array_dims array_length array_lower array_ndims array_position array_positions
    array_prepend array_remove array_replace array_to_json array_to_string array_upper ascii asin atan atan2 bit_length
    cardinality cbrt ceiling char_length character_length chr coalesce concat concat_ws convert_from convert_to cos cot
    date_bin daterange decode degrees div encode exp format gcd greatest hashtext int4range int8range isempty isfinite
    json_array_length json_build_array json_build_object json_extract_path json_extract_path_text json_typeof
    jsonb_array_length jsonb_build_array jsonb_build_object jsonb_extract_path jsonb_extract_path_text jsonb_set
    jsonb_strip_nulls jsonb_typeof justify_days justify_hours justify_interval lcm least ln log log10 lower_inc
    lower_inf lpad ltrim make_date make_interval make_time make_timestamp make_timestamptz mod nullif num_nonnulls
    num_nulls numrange octet_length pi point pow power quote_ident quote_literal radians regexp_match regexp_replace
    regexp_split_to_array repeat replace reverse row row_to_json rpad rtrim sha256 sign sin split_part sqrt starts_with
    string_to_array strpos tan timezone to_char to_date to_hex to_json to_jsonb to_number to_timestamp translate trunc
    tsrange tstzrange upper_inc upper_inf width_bucket
""")
# The first argument of these can only be text.
OF_TEXT = _names("""
    ascii btrim char_length initcap left length lpad ltrim md5 regexp_match regexp_matches regexp_replace
    regexp_split_to_array regexp_split_to_table repeat replace reverse right rpad rtrim split_part starts_with
    string_to_array strpos substr to_date to_number translate
""")
KNOWN = AGGREGATES | SET_RETURNING.keys() | VOLATILE | SCALARS

# The type of a column until the warehouse has described its SELECT.
UNKNOWN = "unknown"
INTEGERS = ("smallint", "integer", "bigint")
_TYPE_NAMES = {
    "int2": "smallint",
    "int": "integer",
    "int4": "integer",
    "int8": "bigint",
    "bool": "boolean",
    "decimal": "numeric",
    "float4": "real",
    "float": "double precision",
    "float8": "double precision",
    "timestamp with time zone": "timestamptz",
    "timestamp without time zone": "timestamp",
    "time with time zone": "timetz",
    "time without time zone": "time",
}
_BUILT_IN = re.compile(
    r"(text|smallint|integer|bigint|numeric|real|double precision|money|boolean|date|interval|time(stamp)?(tz)?|uuid"
    r"|jsonb?|bytea|inet|cidr|macaddr|point|(int4|int8|num|ts|tstz|date)range)(\([\d,]+\))?[a-z ]*(\[\])*"
)


def plain_type(name: str) -> str:
    """One spelling for each type."""
    base, *rest = re.split(r"(?=[(\[])", re.sub(r",\s+", ",", name if '"' in name else name.lower()), maxsplit=1)
    return _TYPE_NAMES.get(base, base) + "".join(rest)


def is_built_in(type_name: str) -> bool:
    """Whether every warehouse has the type."""
    return bool(_BUILT_IN.fullmatch(type_name))


def is_exact(type_name: str | None) -> bool:
    """Whether two equal values of the type are the same in every way, as 1.0 and 1.00 are not."""
    return type_name is not None and comparable("", type_name) == ""


def is_loose(type_name: str | None) -> bool:
    """Whether the type is known to have equal values that are spelled differently."""
    return type_name in ("numeric", "citext", "interval", "jsonb")


def has_equality(type_name: str) -> bool:
    return is_exact(type_name) or bool(
        re.fullmatch(r"unknown|numeric|citext|time|interval|bytea|inet|\w+range", type_name)
    )
