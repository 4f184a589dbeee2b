/*
description: One row per booking, typed. A row that left the source stays, marked as deleted.
key: [book_ref]
partition: src_date
distributed_by: [book_ref]
on_delete: mark
same_keys_as: stg.bookings
columns:
  book_ref: {type: text, doc: Booking reference}
  book_date: {type: timestamptz, required: true, doc: When the booking was made}
  total_amount: {type: numeric(10,2), required: true, doc: The sum of the booking's segments}
  src_date: {type: date, required: true, doc: The day of the booking}
*/
SELECT book_ref, book_date, total_amount, src_date
FROM stg.bookings
