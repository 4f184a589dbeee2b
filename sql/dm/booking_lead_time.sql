/*
description: How far ahead tickets are sold, by day of booking.
key: [book_date, days_before_departure]
partition: book_date
adds_up:
  adds_up_to_fact:
    sums: [tickets_sold, total_revenue]
    to: SELECT book_date, 1 AS tickets_sold, price AS total_revenue FROM fact.flight_sales
columns:
  book_date: {type: date, doc: The day of booking}
  days_before_departure: {type: integer, doc: Calendar days from booking to scheduled departure}
  tickets_sold: {type: bigint, required: true, doc: Segments sold}
  total_revenue: {type: numeric(18,2), required: true, doc: The sum of the prices}
*/
SELECT
    s.book_date,
    f.flight_date - s.book_date AS days_before_departure,
    count(*) AS tickets_sold,
    sum(s.price) AS total_revenue
FROM fact.flight_sales AS s
JOIN fact.flights AS f ON f.flight_id = s.flight_id
GROUP BY s.book_date, f.flight_date
