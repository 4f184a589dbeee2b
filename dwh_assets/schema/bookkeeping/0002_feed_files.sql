-- Purpose: what has become of each file of a CSV feed.
-- Undo: DROP TABLE meta.feed_files;

CREATE TABLE meta.feed_files (
    table_name text NOT NULL,
    -- Its path in the feed's folder, without .csv and .gz. A file of the same name replaces it.
    name text NOT NULL,
    -- The file and its .ctl when they were last tried, and the table file's settings for them.
    stamp text NOT NULL,
    reading text NOT NULL,
    -- loaded, duplicate or superseded; empty while no content has been taken from it.
    state text NOT NULL,
    -- Of each content that it has had, the present one last.
    digests text[] NOT NULL,
    records bigint NOT NULL,
    delivered_at timestamptz,
    -- While it is held: the check that it fails, and why.
    held_by text NOT NULL,
    cause text NOT NULL,
    PRIMARY KEY (table_name, name)
) {{ storage("heap", ["table_name"]) }};
