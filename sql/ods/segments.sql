/*
description: One row per flight on a ticket, typed. A row that left the source stays, marked as deleted.
key: [ticket_no, flight_id]
partition: src_date
distributed_by: [ticket_no]
indexes: [[flight_id]]
on_delete: mark
same_keys_as: stg.segments
columns:
  fare_conditions: {required: true}
  price: {required: true}
  src_date: {required: true, doc: The day of its booking}
checks:
  price_is_not_negative: price >= 0
  booking_total_equals_segments: |
    WITH amounts AS (
        SELECT src_date, book_ref, total_amount AS amount FROM ods.bookings
        UNION ALL
        SELECT s.src_date, t.book_ref, -s.price FROM ods.segments AS s JOIN ods.tickets AS t USING (ticket_no)
    )
    SELECT src_date, book_ref, sum(amount) AS total_less_segments
    FROM amounts
    GROUP BY src_date, book_ref
    HAVING sum(amount) <> 0
*/
SELECT ticket_no, flight_id, fare_conditions, price, src_date
FROM stg.segments
