/*
description: Ticket segments as the source has them.
source: bookings
key: [ticket_no, flight_id]
dated_through: stg.tickets
distributed_by: [ticket_no]
columns:
  ticket_no: {type: text, references: stg.tickets, doc: Its ticket}
  flight_id: {type: integer, references: stg.flights, doc: Its flight}
  fare_conditions: {type: text, required: true, doc: Cabin class}
  price: {type: numeric(10,2), required: true, doc: What the segment cost}
*/
SELECT ticket_no, flight_id, fare_conditions, price
FROM bookings.segments
