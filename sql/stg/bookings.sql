/*
description: Bookings as the source has them.
source: bookings
key: [book_ref]
partition: book_date
steady: true
distributed_by: [book_ref]
columns:
  book_ref: {type: text, doc: Booking reference}
  book_date: {type: timestamptz, required: true, doc: When the booking was made}
  total_amount: {type: numeric(10,2), required: true, doc: The sum of the booking's segments}
*/
SELECT book_ref, book_date, total_amount
FROM bookings.bookings
