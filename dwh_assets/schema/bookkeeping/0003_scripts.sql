-- Purpose: the record of the one-off scripts that have run in this warehouse.
-- Undo: DROP TABLE meta.scripts;

CREATE TABLE meta.scripts (
    name text NOT NULL,
    checksum text NOT NULL,
    author text NOT NULL,
    written_on date NOT NULL,
    ticket text NOT NULL,
    purpose text NOT NULL,
    touched text[] NOT NULL,
    run_by text NOT NULL,
    run_at timestamptz NOT NULL DEFAULT now()
) {{ storage("heap", ["name"]) }};
