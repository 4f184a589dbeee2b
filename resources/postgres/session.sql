{% macro summary(bad_rows, sample_rows) %}
SELECT _day, _problem, failed, digest, shown
FROM (
    SELECT
        _day, _problem, shown,
        count(*) OVER alike AS failed,
        sum(hashtext(shown)) OVER alike AS digest,
        row_number() OVER (alike ORDER BY shown COLLATE "C") AS place
    FROM (SELECT _day, _problem::text AS _problem, row_to_json(_bad)::text AS shown FROM ({{ bad_rows }}) AS _bad) AS bad
    WINDOW alike AS (PARTITION BY _day, _problem)
) AS ranked
WHERE place <= {{ sample_rows }}
ORDER BY _day, place, _problem
{% endmacro %}
