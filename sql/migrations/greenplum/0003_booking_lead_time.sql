-- Purpose: booking lead time.
-- Undo: DROP TABLE "dm"."booking_lead_time";

CREATE SCHEMA IF NOT EXISTS "dm";

CREATE TABLE "dm"."booking_lead_time" (
    "book_date" date,
    "days_before_departure" integer,
    "tickets_sold" bigint,
    "total_revenue" numeric(18,2),
    "batch_id" uuid,
    "load_dttm" timestamptz
) {{ storage("heap", ["book_date", "days_before_departure"]) }};
