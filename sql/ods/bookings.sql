/*
description: One row per booking, typed. A row that left the source stays, marked as deleted.
key: [book_ref]
partition: src_date
on_delete: mark
same_keys_as: stg.bookings
columns:
  book_date: {required: true}
  total_amount: {required: true}
  src_date: {required: true, doc: The day of the booking}
*/
SELECT book_ref, book_date, total_amount, src_date
FROM stg.bookings
