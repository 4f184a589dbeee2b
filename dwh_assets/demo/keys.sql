-- As in the real source, routes has no key, no foreign key is enforced and no index starts with a timestamp.
ALTER TABLE bookings.airports_data ADD PRIMARY KEY (airport_code);
ALTER TABLE bookings.airplanes_data ADD PRIMARY KEY (airplane_code);
ALTER TABLE bookings.seats ADD PRIMARY KEY (airplane_code, seat_no);
ALTER TABLE bookings.flights ADD PRIMARY KEY (flight_id), ADD UNIQUE (route_no, scheduled_departure);
ALTER TABLE bookings.bookings ADD PRIMARY KEY (book_ref);
ALTER TABLE bookings.tickets ADD PRIMARY KEY (ticket_no), ADD UNIQUE (book_ref, passenger_id, outbound);
ALTER TABLE bookings.segments ADD PRIMARY KEY (ticket_no, flight_id);
CREATE INDEX ON bookings.segments (flight_id);
ALTER TABLE bookings.boarding_passes
    ADD PRIMARY KEY (ticket_no, flight_id),
    ADD UNIQUE (flight_id, boarding_no),
    ADD UNIQUE (flight_id, seat_no);
