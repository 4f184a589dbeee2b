/*
description: One row per boarding pass, typed. A row that left the source stays, marked as deleted.
key: [ticket_no, flight_id]
partition: src_date
distributed_by: [ticket_no]
on_delete: mark
same_keys_as: stg.boarding_passes
columns:
  seat_no: {required: true}
  src_date: {required: true, doc: The day of its flight}
*/
SELECT ticket_no, flight_id, seat_no, boarding_no, boarding_time, src_date
FROM stg.boarding_passes
