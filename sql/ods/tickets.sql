/*
description: One row per ticket, typed. A row that left the source stays, marked as deleted.
key: [ticket_no]
partition: src_date
indexes: [[passenger_id]]
on_delete: mark
same_keys_as: stg.tickets
columns:
  book_ref: {required: true}
  passenger_id: {required: true}
  passenger_name: {required: true}
  outbound: {required: true}
  booked_at: {required: true}
  src_date: {required: true, doc: The day of its booking}
*/
SELECT ticket_no, book_ref, passenger_id, passenger_name, outbound, src_created_at_ts AS booked_at, src_date
FROM stg.tickets
