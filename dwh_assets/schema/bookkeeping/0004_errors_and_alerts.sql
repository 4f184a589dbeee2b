-- Purpose: the errors that stand, and who has been told that a table fails.
-- Undo: DROP TABLE meta.errors, meta.alerts; DROP INDEX dq.results_other_than_a_pass;

-- The error of a table's latest load or audit.
CREATE TABLE meta.errors (
    table_name text NOT NULL,
    mode text NOT NULL,
    message text NOT NULL,
    raised_at timestamptz NOT NULL DEFAULT now()
) {{ storage("heap", ["table_name"]) }};

-- A row lasts from the delivery of a failure to that of its recovery.
CREATE TABLE meta.alerts (
    table_name text NOT NULL,
    -- A setting and a URL's place in it. The URL itself is a secret.
    setting text NOT NULL,
    place integer NOT NULL,
    days date[] NOT NULL,
    sent_at timestamptz NOT NULL DEFAULT now()
) {{ storage("heap", ["table_name"]) }};

CREATE INDEX results_other_than_a_pass ON dq.results (table_name) WHERE status <> 'passed';
