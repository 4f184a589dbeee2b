-- Purpose: digests of the functions, views and external tables that each table's last load depended on.
-- Undo: ALTER TABLE meta.tables DROP COLUMN outside;

ALTER TABLE meta.tables ADD COLUMN outside json NOT NULL DEFAULT '{}';
