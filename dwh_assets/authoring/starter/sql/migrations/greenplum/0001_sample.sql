-- Purpose: sample.
-- Undo: DROP TABLE "sample"."product_totals";
--       DROP TABLE "sample"."sales";

CREATE SCHEMA IF NOT EXISTS "sample";

CREATE TABLE "sample"."sales" (
    "sale_id" integer,
    "product" text,
    "amount" numeric(10,2),
    "batch_id" uuid,
    "load_dttm" timestamptz
) {{ storage("heap", ["sale_id"]) }};

CREATE TABLE "sample"."product_totals" (
    "product" text COLLATE "C",
    "sales" bigint,
    "revenue" numeric(18,2),
    "batch_id" uuid,
    "load_dttm" timestamptz
) {{ storage("heap", ["product"]) }};
