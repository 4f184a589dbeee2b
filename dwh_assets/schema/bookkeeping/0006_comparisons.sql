-- Purpose: both sides of each comparison of a mart with its source system.
-- Undo: DROP TABLE dq.comparisons;

CREATE TABLE dq.comparisons (
    table_name text NOT NULL,
    check_name text NOT NULL,
    day date NOT NULL,
    part text NOT NULL,
    measure text NOT NULL,
    warehouse numeric,
    source numeric,
    -- The two differ only by what the source has gained or lost since the last load.
    is_due boolean NOT NULL,
    batch_id uuid NOT NULL,
    compared_at timestamptz NOT NULL DEFAULT now(),
    -- The source in the snapshot of that load. NULL if the load could not be compared with one.
    source_at_load numeric
) {{ storage("heap", ["day", "part"]) }};
CREATE INDEX ON dq.comparisons (table_name, day);
