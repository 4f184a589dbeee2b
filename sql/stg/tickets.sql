/*
description: Tickets as the source has them.
source: bookings
key: [ticket_no]
dated_through: stg.bookings
distributed_by: [book_ref]
columns:
  ticket_no: {type: text, doc: Ticket number}
  book_ref: {type: text, references: stg.bookings, doc: Its booking}
  passenger_id: {type: text, required: true, personal: true, doc: The passenger's identity document}
  passenger_name: {type: text, required: true, personal: true, doc: Name on the ticket}
  outbound: {type: boolean, required: true, doc: False for the way back}
*/
SELECT ticket_no, book_ref, passenger_id, passenger_name, outbound
FROM bookings.tickets
