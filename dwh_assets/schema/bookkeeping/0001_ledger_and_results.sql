-- Purpose: the warehouse's record of what is published, held and due, and the results of its checks.
-- Undo: DROP SCHEMA changes, dq, meta CASCADE;

-- Changed rows that a dependant has yet to read, in one table for each table of the warehouse.
CREATE SCHEMA changes;
CREATE SCHEMA dq;

CREATE TABLE meta.facts (name text NOT NULL, value text NOT NULL) {{ storage("heap", ["name"]) }};

CREATE TABLE meta.tables (
    table_name text NOT NULL,
    version text,
    -- Counts the table's publishes. `seen` holds the count of each upstream table at this one's last load.
    seq bigint NOT NULL,
    seen json NOT NULL,
    due boolean NOT NULL,
    unanalyzed_rows bigint NOT NULL,
    loaded_at timestamptz NOT NULL
) {{ storage("heap", ["table_name"]) }};

-- The day 0001-01-01 stands for the rows that have no day.
CREATE TABLE meta.days (
    table_name text NOT NULL,
    day date NOT NULL,
    state text NOT NULL,
    row_count bigint NOT NULL,
    source_rows bigint NOT NULL,
    source_hash numeric NOT NULL,
    basis text NOT NULL,
    revisit boolean NOT NULL,
    reason text NOT NULL
) {{ storage("heap", ["table_name", "day"]) }};
CREATE INDEX ON meta.days (table_name, day);

CREATE TABLE meta.publishes (
    table_name text NOT NULL,
    seq bigint NOT NULL,
    bulk boolean NOT NULL,
    inserted bigint NOT NULL,
    updated bigint NOT NULL,
    removed bigint NOT NULL,
    days date[] NOT NULL
) {{ storage("heap", ["table_name"]) }};

-- The latest result of each check on each day, from a load and from an audit.
CREATE TABLE dq.results (
    table_name text NOT NULL,
    check_name text NOT NULL,
    day date NOT NULL,
    mode text NOT NULL,
    category text NOT NULL,
    status text NOT NULL,
    failed_rows bigint NOT NULL DEFAULT 0,
    message text,
    figures json,
    sample json,
    query text,
    digest text,
    batch_id uuid NOT NULL,
    checked_at timestamptz NOT NULL DEFAULT now()
) {{ storage("heap", ["table_name", "day"]) }};
CREATE INDEX ON dq.results (table_name, day);

-- Every result other than a pass, kept after the day has recovered.
CREATE TABLE dq.findings (LIKE dq.results INCLUDING DEFAULTS) {{ storage("heap", ["table_name", "day"]) }};

CREATE TABLE dq.rejects (
    table_name text NOT NULL,
    day date NOT NULL,
    check_name text NOT NULL,
    problem text NOT NULL,
    bad_column text,
    raw_value text,
    content json NOT NULL,
    batch_id uuid NOT NULL
) {{ storage("heap", ["table_name", "day"]) }};

CREATE TABLE dq.acceptances (
    table_name text NOT NULL,
    day date NOT NULL,
    check_name text NOT NULL,
    digest text NOT NULL,
    reason text NOT NULL,
    accepted_by text NOT NULL,
    accepted_at timestamptz NOT NULL DEFAULT now()
) {{ storage("heap", ["table_name"]) }};
