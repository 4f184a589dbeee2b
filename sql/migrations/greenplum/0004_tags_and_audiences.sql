-- Purpose: tags and audiences.
-- Undo: DROP TABLE "dm"."audiences";
--       DROP TABLE "dm"."passenger_tags";

CREATE SCHEMA IF NOT EXISTS "dm";

CREATE TABLE "dm"."passenger_tags" (
    "passenger_id" text COLLATE "C",
    "tag" text COLLATE "C",
    "value" text,
    "passenger_sk" integer,
    "batch_id" uuid,
    "load_dttm" timestamptz
) {{ storage("heap", ["passenger_id"]) }};

CREATE TABLE "dm"."audiences" (
    "audience" text COLLATE "C",
    "passenger_id" text COLLATE "C",
    "batch_id" uuid,
    "load_dttm" timestamptz
) {{ storage("heap", ["passenger_id"]) }};
