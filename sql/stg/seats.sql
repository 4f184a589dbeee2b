/*
description: Seats as the source has them.
source: bookings
key: [airplane_code, seat_no]
not_empty: true
distributed_by: [airplane_code]
columns:
  airplane_code: {type: text, references: stg.airplanes, doc: Its airplane}
  seat_no: {type: text, doc: Row and letter}
  fare_conditions: {type: text, required: true, doc: Cabin class}
*/
SELECT airplane_code, seat_no, fare_conditions
FROM bookings.seats
