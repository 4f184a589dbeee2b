-- Purpose: lets a dashboard tell whether a table lacks days that are held or waiting, in it or upstream of it.
-- Undo: DROP VIEW meta.completeness; DROP TABLE meta.lineage;

-- Each table, with itself and with every table that its rows are computed from.
CREATE TABLE meta.lineage (table_name text NOT NULL, built_from text NOT NULL) {{ storage("heap", ["built_from"]) }};

-- A held day is named before a waiting one, because it is the usual reason for the wait.
CREATE VIEW meta.completeness AS
SELECT
    t.table_name,
    cause.table_name IS NOT NULL AS is_partial,
    cause.built_from || coalesce(', ' || to_char(nullif(cause.day, '0001-01-01'), 'YYYY-MM-DD'), '') || ' is ' || cause.state AS reason,
    coalesce(missing.days, '{}') AS days,
    t.loaded_at
FROM meta.tables AS t
LEFT JOIN (
    SELECT DISTINCT ON (l.table_name) l.table_name, l.built_from, d.day, d.state
    FROM meta.lineage AS l JOIN meta.days AS d ON d.table_name = l.built_from AND d.state <> 'loaded'
    ORDER BY l.table_name, d.state, d.day, l.built_from
) AS cause USING (table_name)
LEFT JOIN (
    SELECT table_name, array_agg(day ORDER BY day) AS days
    FROM (
        SELECT DISTINCT l.table_name, d.day
        FROM meta.lineage AS l JOIN meta.days AS d ON d.table_name = l.built_from AND d.state <> 'loaded'
    ) AS open_days
    GROUP BY table_name
) AS missing USING (table_name)
WHERE t.version IS NOT NULL;
