/*
description: One row per boarding pass, typed. A row that left the source stays, marked as deleted.
key: [ticket_no, flight_id]
partition: src_date
distributed_by: [ticket_no]
on_delete: mark
same_keys_as: stg.boarding_passes
columns:
  ticket_no: {type: text, doc: Its ticket}
  flight_id: {type: integer, required: true, doc: Its flight}
  seat_no: {type: text, required: true, doc: Given at check-in}
  boarding_no: {type: integer, doc: NULL until boarding}
  boarding_time: {type: timestamptz, doc: NULL until boarding}
  src_date: {type: date, required: true, doc: The day of its flight}
*/
SELECT ticket_no, flight_id, seat_no, boarding_no, boarding_time, src_date
FROM stg.boarding_passes
