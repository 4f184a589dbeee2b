-- Announces the flights that come within 60 days, and the monthly route versions that they need.
-- Nothing is added under a parent that has been removed from the source.
CREATE TEMP TABLE announced ON COMMIT DROP AS
SELECT moment::date AS day
FROM generate_series(
    CASE WHEN %(since)s = %(first_day)s THEN %(since)s ELSE %(since)s + 60 END::timestamp,
    %(last_day)s + 60,
    interval '1 day'
) AS moment;

CREATE TEMP TABLE versions ON COMMIT DROP AS
WITH months AS (
    SELECT DISTINCT
        greatest(date_trunc('month', day)::date, %(first_day)s) AS valid_from,
        (date_trunc('month', day) + interval '1 month')::date AS valid_to,
        (12 * (extract(year FROM day) - extract(year FROM %(first_day)s))
            + extract(month FROM day) - extract(month FROM %(first_day)s))::integer AS month_no
    FROM announced
)

SELECT
    route,
    valid_from,
    valid_to,
    demo.one_of(route * 10000::bigint + (month_no + route) / 2, 'airplane', airplanes) AS airplane_code
FROM demo.timetable
CROSS JOIN months
-- Lines take turns to pause for a month. Line 1 never does, so there is always something to sell.
WHERE line = 1 OR mod(month_no + line, 12) <> 3;

ANALYZE announced, versions;

INSERT INTO bookings.routes
SELECT
    route_no, tstzrange(valid_from, valid_to), departure_airport, arrival_airport, airplane_code,
    days_of_week, scheduled_time, duration
FROM versions
JOIN demo.timetable USING (route)
WHERE valid_from IN (SELECT day FROM announced)
    AND ARRAY[departure_airport, arrival_airport] <@ ARRAY(SELECT airport_code::text FROM bookings.airports_data)
    AND airplane_code IN (SELECT airplane.airplane_code FROM bookings.airplanes_data AS airplane)
    AND NOT EXISTS (
        SELECT FROM bookings.routes AS issued
        WHERE issued.route_no = timetable.route_no AND issued.validity && tstzrange(valid_from, valid_to)
    )
ORDER BY valid_from, route;

WITH planned AS (
    SELECT
        (day - %(first_day)s) * (SELECT count(*) FROM demo.timetable) + route + 1 AS flight_id,
        route,
        day,
        day - day_of_run AS run,
        airplane_code,
        (day + scheduled_time)::timestamptz AS departs,
        duration,
        is_cargo
    FROM versions
    JOIN demo.timetable USING (route)
    JOIN announced ON day >= valid_from AND day < valid_to AND extract(isodow FROM day) = ANY(days_of_week)
    WHERE EXISTS (
        SELECT FROM bookings.routes AS issued
        WHERE issued.route_no = timetable.route_no AND issued.validity @> (day + scheduled_time)::timestamptz
    )
),

fated AS (
    SELECT
        *,
        demo.chance(flight_id, 'cancelled') < 0.01 AS is_cancelled,
        make_interval(
            secs => demo.pick(flight_id, 'delay', CASE WHEN demo.chance(flight_id, 'late') < 0.12 THEN 18000 ELSE 600 END)
        ) AS delay
    FROM planned
)

INSERT INTO demo.flights
SELECT
    flight_id, route, day, run, airplane_code, departs, departs + duration,
    CASE WHEN NOT is_cancelled THEN departs + delay END,
    CASE WHEN NOT is_cancelled
        THEN departs + delay + duration + make_interval(secs => demo.pick(flight_id, 'wind', 1200) - 600)
    END,
    is_cancelled,
    NOT is_cancelled AND NOT is_cargo
FROM fated;

ANALYZE demo.flights;

INSERT INTO bookings.flights
SELECT
    flight_id, route_no, demo.status(flight, %(until)s), departs, arrives,
    CASE WHEN actually_departs < %(until)s THEN actually_departs END,
    CASE WHEN actually_arrives < %(until)s THEN actually_arrives END
FROM demo.flights AS flight
JOIN demo.timetable USING (route)
JOIN announced USING (day)
ORDER BY flight_id
ON CONFLICT DO NOTHING;
