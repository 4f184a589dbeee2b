/*
description: One row per ticket, typed. A row that left the source stays, marked as deleted.
key: [ticket_no]
partition: src_date
distributed_by: [ticket_no]
indexes: [[passenger_id]]
on_delete: mark
same_keys_as: stg.tickets
columns:
  ticket_no: {type: text, doc: Ticket number}
  book_ref: {type: text, required: true, doc: Its booking}
  passenger_id: {type: text, required: true, personal: true, doc: The passenger's identity document}
  passenger_name: {type: text, required: true, personal: true, doc: Name on the ticket}
  outbound: {type: boolean, required: true, doc: False for the way back}
  booked_at: {type: timestamptz, required: true, doc: When its booking was made}
  src_date: {type: date, required: true, doc: The day of its booking}
*/
SELECT ticket_no, book_ref, passenger_id, passenger_name, outbound, src_created_at_ts AS booked_at, src_date
FROM stg.tickets
