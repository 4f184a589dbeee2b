/*
description: Boarding passes as the source has them.
source: bookings
key: [ticket_no, flight_id]
dated_through: stg.flights
steady: true
references:
  - {table: stg.segments, columns: [ticket_no, flight_id]}
distributed_by: [ticket_no]
columns:
  ticket_no: {type: text, doc: Its ticket}
  flight_id: {type: integer, references: stg.flights, doc: Its flight}
  seat_no: {type: text, required: true, doc: Given at check-in}
  boarding_no: {type: integer, doc: NULL until boarding}
  boarding_time: {type: timestamptz, doc: NULL until boarding}
*/
SELECT ticket_no, flight_id, seat_no, boarding_no, boarding_time
FROM bookings.boarding_passes
