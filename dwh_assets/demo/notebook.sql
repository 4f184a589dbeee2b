-- The faults that have been injected, each with the statements that mend it.
CREATE TABLE IF NOT EXISTS demo.faults (
    name text PRIMARY KEY,
    remedy text NOT NULL,
    injected_at timestamptz NOT NULL DEFAULT now()
)
