/*
description: One row per ticket segment.
key: [ticket_no, flight_id]
partition: book_date
distributed_by: [ticket_no]
indexes: [[flight_id], [passenger_sk]]
same_keys_as: ods.segments
columns:
  ticket_no: {doc: Ticket number}
  flight_id: {doc: Flight identifier}
  calendar_sk: {references: dim.calendar, doc: The day of scheduled departure}
  departure_airport_sk: {references: dim.airports, may_arrive_late: true}
  arrival_airport_sk: {references: dim.airports, may_arrive_late: true}
  airplane_sk: {references: dim.airplanes, may_arrive_late: true}
  route_sk: {references: dim.routes, may_arrive_late: true}
  tariff_sk: {references: dim.tariffs, doc: Cabin class}
  passenger_sk: {references: dim.passengers, may_arrive_late: true, doc: Who flies}
  book_date: {required: true}
  price: {required: true}
  book_ref: {required: true}
  seat_no: {doc: NULL until a pass is issued}
  is_boarded: {type: boolean, required: true, doc: The pass has a boarding time}
*/
SELECT
    s.ticket_no,
    s.flight_id,
    f.calendar_sk,
    f.departure_airport_sk,
    f.arrival_airport_sk,
    f.airplane_sk,
    f.route_sk,
    tariff.tariff_sk,
    passenger.passenger_sk,
    s.src_date AS book_date,
    s.price,
    t.book_ref,
    pass.seat_no,
    -- A pass alone means checked in, not boarded.
    pass.boarding_time IS NOT NULL AS is_boarded
FROM ods.segments AS s
JOIN ods.tickets AS t ON t.ticket_no = s.ticket_no
JOIN fact.flights AS f ON f.flight_id = s.flight_id
LEFT JOIN ods.boarding_passes AS pass ON pass.ticket_no = s.ticket_no AND pass.flight_id = s.flight_id
LEFT JOIN dim.tariffs AS tariff ON tariff.fare_conditions = s.fare_conditions
LEFT JOIN dim.passengers AS passenger ON passenger.passenger_id = t.passenger_id
