-- Purpose: the CSV feeds payments and holidays.
-- Undo: DROP TABLE ods.payments, ods.holidays, stg.payments, stg.holidays;

CREATE TABLE "stg"."holidays" (
    "date" text COLLATE "C",
    "name" text,
    "src_created_at_ts" timestamptz,
    "src_date" date,
    "src_file" text,
    "src_row" bigint,
    "src_delivered_at" timestamptz,
    "batch_id" uuid,
    "load_dttm" timestamptz
) {{ storage("append_row", ["date"]) }};

CREATE TABLE "stg"."payments" (
    "payment_id" text COLLATE "C",
    "book_ref" text,
    "paid_at" text,
    "amount" text,
    "payer_name" text,
    "src_created_at_ts" timestamptz,
    "src_date" date,
    "src_file" text,
    "src_row" bigint,
    "src_delivered_at" timestamptz,
    "batch_id" uuid,
    "load_dttm" timestamptz
) {{ storage("append_row", ["payment_id"]) }};

CREATE TABLE "ods"."holidays" (
    "date" date,
    "name" text,
    "deleted_ind" boolean,
    "batch_id" uuid,
    "load_dttm" timestamptz
) {{ storage("heap", ["date"]) }};

CREATE TABLE "ods"."payments" (
    "payment_id" text COLLATE "C",
    "book_ref" text COLLATE "C",
    "paid_at" timestamptz,
    "amount" numeric(12,2),
    "payer_name" text,
    "src_date" date,
    "deleted_ind" boolean,
    "batch_id" uuid,
    "load_dttm" timestamptz
) {{ storage("heap", ["payment_id"]) }};
