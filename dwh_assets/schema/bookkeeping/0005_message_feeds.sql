-- Purpose: the record of which message files are taken, and of what became of their lines.
-- Undo: DROP TABLE meta.message_files, meta.message_arrivals, meta.message_parses;

-- Each file as it was when a load read it: taken, repeated, refused or unfinished.
CREATE TABLE meta.message_files (
    table_name text NOT NULL,
    file_name text NOT NULL,
    size bigint NOT NULL,
    mtime double precision NOT NULL,
    arrived_at timestamptz NOT NULL,
    state text NOT NULL,
    reason text NOT NULL,
    line_count bigint NOT NULL,
    digest text NOT NULL,
    -- Its finished lines, by which a longer file is known to go on from this one.
    whole_bytes bigint NOT NULL,
    whole_digest text NOT NULL
) {{ storage("heap", ["table_name", "file_name"]) }};
CREATE INDEX ON meta.message_files (table_name, file_name);
CREATE INDEX ON meta.message_files (table_name, digest);
CREATE INDEX ON meta.message_files (table_name, arrived_at);
CREATE INDEX ON meta.message_files (table_name, state);

-- The files that one load took. `arrived_at` is the _load_ts of their lines. Until all are in, line_count is NULL.
CREATE TABLE meta.message_arrivals (
    table_name text NOT NULL,
    arrived_at timestamptz NOT NULL,
    line_count bigint,
    is_expired boolean NOT NULL
) {{ storage("heap", ["table_name"]) }};
CREATE INDEX ON meta.message_arrivals (table_name, is_expired, arrived_at);

CREATE TABLE meta.message_parses (
    table_name text NOT NULL,
    arrived_at timestamptz NOT NULL,
    published bigint NOT NULL,
    outranked bigint NOT NULL,
    rejected bigint NOT NULL,
    -- False while the lines are being published again.
    is_done boolean NOT NULL
) {{ storage("heap", ["table_name"]) }};
CREATE INDEX ON meta.message_parses (table_name, arrived_at);
