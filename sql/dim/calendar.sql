/*
description: One row per date, for every year that has a booking, a flight, a payment or a holiday.
key: [date]
surrogate_key: calendar_sk
distributed_by: replicated
columns:
  calendar_sk: {type: integer, doc: Surrogate key}
  date: {doc: The date}
  year: {type: integer, doc: Year}
  month: {type: integer, doc: Month of the year}
  day: {type: integer, doc: Day of the month}
  day_of_week: {type: integer, doc: Monday is 1}
  is_holiday: {type: boolean, required: true, doc: A public holiday}
*/
WITH days AS (
    SELECT DISTINCT src_date FROM ods.bookings
    UNION
    SELECT DISTINCT src_date FROM ods.flights
    UNION
    SELECT DISTINCT src_date FROM ods.payments
    UNION
    SELECT date FROM ods.holidays
),
years AS (
    SELECT DISTINCT date_trunc('year', src_date::timestamp) AS first_day FROM days
),
dates AS (
    SELECT generate_series(first_day, first_day + interval '1 year' - interval '1 day', interval '1 day')::date AS date
    FROM years
)
SELECT
    date,
    extract(year FROM date) AS year,
    extract(month FROM date) AS month,
    extract(day FROM date) AS day,
    extract(isodow FROM date) AS day_of_week,
    date IN (SELECT h.date FROM ods.holidays AS h) AS is_holiday
FROM dates
