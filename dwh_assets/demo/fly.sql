-- Plays out the check-ins, boardings and arrivals from since up to until. Only an event writes a row,
-- so a row that was edited or removed by hand stays that way until something next happens to it.
CREATE TEMP TABLE passes ON COMMIT DROP AS
WITH checked_in AS (
    SELECT *, generate_series(0, party - 1) AS member
    FROM (TABLE demo.legs UNION ALL TABLE new_legs) AS legs
    WHERE is_sold AND checks_in < %(until)s
),

seated AS (
    SELECT
        demo.ticket_no(booking, member, outbound) AS ticket_no,
        flight_id,
        airplane_code,
        fare_conditions,
        places_before + member + 1 AS place,
        checks_in >= %(since)s AS is_new,
        actually_departs,
        CASE WHEN actually_departs < %(until)s AND NOT is_missed
            THEN row_number() OVER (PARTITION BY flight_id, is_missed ORDER BY booking, member)::integer
        END AS boarding_no
    FROM checked_in
    JOIN demo.flights USING (flight_id)
)

SELECT
    ticket_no, flight_id, seat_no, boarding_no, is_new,
    actually_departs - interval '35 minutes' + boarding_no * interval '6 seconds' AS boarding_time
FROM seated
JOIN demo.seats USING (airplane_code, fare_conditions, place);

ANALYZE passes;

UPDATE bookings.boarding_passes AS issued
SET boarding_no = passes.boarding_no, boarding_time = passes.boarding_time
FROM passes
WHERE (passes.ticket_no, passes.flight_id) = (issued.ticket_no, issued.flight_id)
    AND NOT is_new
    AND passes.boarding_no IS NOT NULL
    AND NOT EXISTS (
        SELECT FROM bookings.boarding_passes AS taken
        WHERE (taken.flight_id, taken.boarding_no) = (passes.flight_id, passes.boarding_no)
    );

INSERT INTO bookings.boarding_passes
SELECT ticket_no, flight_id, seat_no, boarding_no, boarding_time
FROM passes
WHERE is_new AND (ticket_no, flight_id) IN (SELECT ticket_no, flight_id FROM bookings.segments)
ON CONFLICT DO NOTHING;

UPDATE bookings.flights AS announced
SET
    status = demo.status(flight, %(until)s),
    actual_departure = CASE WHEN actually_departs < %(until)s THEN actually_departs END,
    actual_arrival = CASE WHEN actually_arrives < %(until)s THEN actually_arrives END
FROM demo.flights AS flight
WHERE flight.flight_id = announced.flight_id
    AND demo.status(flight, %(until)s) NOT IN (demo.status(flight, %(since)s), announced.status);

DELETE FROM demo.legs USING demo.flights WHERE flights.flight_id = legs.flight_id AND actually_departs < %(until)s;

INSERT INTO demo.legs
SELECT new_legs.* FROM new_legs JOIN demo.flights USING (flight_id) WHERE actually_departs >= %(until)s;
