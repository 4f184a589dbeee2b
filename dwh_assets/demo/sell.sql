-- Takes the bookings of the days from since to last_day. A booking is a party of up to four from one household,
-- who fly one to four legs along a line and, mostly, back.
CREATE TEMP TABLE offered ON COMMIT DROP AS
SELECT
    flight.*,
    leg,
    day_of_run,
    base_price,
    (row_number() OVER (PARTITION BY day ORDER BY route) - 1)::integer AS choice
FROM demo.flights AS flight
JOIN demo.timetable USING (route)
WHERE is_on_sale AND day > %(since)s AND flight_id IN (SELECT flight_id FROM bookings.flights);

CREATE TEMP TABLE wishes ON COMMIT DROP AS
WITH days AS (
    SELECT
        day_no,
        %(first_day)s + day_no AS book_day,
        ceil(
            %(bookings_per_day)s * ('{1.12,1.10,1.06,1.05,1.08,0.80,0.86}'::float8[])[extract(isodow FROM %(first_day)s + day_no)]
        )::integer AS bookings
    FROM generate_series(%(since)s - %(first_day)s, %(last_day)s - %(first_day)s) AS day_no
)

SELECT
    booking,
    day_no,
    book_day,
    book_day::timestamptz + make_interval(secs => (nth + demo.chance(booking, 'moment') * 0.99) * 86400 / bookings) AS book_date,
    -- Two dates on is always more than 24 hours on.
    book_day + 2 + floor(52 * demo.chance(booking, 'lead') ^ 3.5)::integer AS day,
    1 + width_bucket(demo.chance(booking, 'party'), '{0.70,0.92,0.98}'::float8[]) AS party,
    CASE WHEN booking = 0 THEN 1 ELSE 1 + width_bucket(demo.chance(booking, 'legs'), '{0.72,0.90,0.96}'::float8[]) END AS legs,
    ('{Economy,Comfort,Business}'::text[])[1 + width_bucket(demo.chance(booking, 'fare'), '{0.87,0.93}'::float8[])] AS fare,
    -- A quarter of the bookings come from a small circle of frequent flyers.
    demo.pick(
        booking, 'household', %(bookings_per_day)s::bigint * CASE WHEN demo.chance(booking, 'loyal') < 0.25 THEN 3 ELSE 400 END
    )::bigint AS household
FROM days,
    generate_series(0, bookings - 1) AS nth,
    LATERAL (SELECT day_no * 2::bigint * %(bookings_per_day)s + nth) AS numbered (booking);

ANALYZE offered, wishes;

CREATE TEMP TABLE journeys ON COMMIT DROP AS
WITH choices AS (
    SELECT day, count(*) AS flights FROM offered GROUP BY day
),

chosen AS MATERIALIZED (
    SELECT booking, book_day, party, fare, legs, day, demo.pick(booking, 'flight', flights) AS choice
    FROM wishes
    JOIN choices USING (day)
),

there AS (
    SELECT booking, book_day, party, fare, run, route AS first_route, least(legs, 4 - leg) AS legs
    FROM chosen
    JOIN offered USING (day, choice)
)

SELECT booking, true AS outbound, book_day, party, fare, run, first_route, legs FROM there
UNION ALL
SELECT
    booking, false, book_day, party, fare,
    run + last_out.day_of_run + 2 + demo.pick(booking, 'stay', 8) - first_back.day_of_run,
    first_back.route,
    legs
FROM there
JOIN demo.timetable AS last_out ON last_out.route = first_route + legs - 1
JOIN demo.timetable AS first_back ON first_back.route = last_out.route # 7
WHERE demo.chance(booking, 'returns') < 0.92;

ANALYZE journeys;

CREATE TEMP TABLE new_legs ON COMMIT DROP AS
WITH wanted AS MATERIALIZED (
    SELECT *, first_route + generate_series(0, legs - 1) AS route FROM journeys
),

found AS (
    SELECT
        booking, outbound, party, legs, route, flight_id, departs, actually_departs, actually_arrives, base_price,
        day - book_day AS days_ahead,
        coalesce(cabin.fare_conditions, 'Economy') AS fare_conditions,
        coalesce(cabin.places, economy.places) AS places
    FROM wanted
    JOIN offered USING (route, run)
    JOIN demo.cabins AS economy ON economy.airplane_code = offered.airplane_code AND economy.fare_conditions = 'Economy'
    LEFT JOIN demo.cabins AS cabin ON cabin.airplane_code = offered.airplane_code AND cabin.fare_conditions = fare
    WHERE day - book_day < 60
),

asked_before AS (
    SELECT flight_id, fare_conditions, sum(party) AS asked FROM demo.legs GROUP BY flight_id, fare_conditions
),

queued AS (
    SELECT
        found.*,
        (coalesce(asked, 0) + sum(party) OVER queue - party)::integer AS places_before
    FROM found
    LEFT JOIN asked_before USING (flight_id, fare_conditions)
    WINDOW queue AS (PARTITION BY flight_id, fare_conditions ORDER BY booking ROWS UNBOUNDED PRECEDING)
),

judged AS (
    SELECT
        *,
        count(*) FILTER (WHERE places_before + party <= places) OVER journey = legs AS fits,
        min(departs) OVER journey AS starts,
        lag(actually_arrives) OVER journey + interval '30 minutes' > actually_departs AS comes_too_late
    FROM queued
    WINDOW journey AS (
        PARTITION BY booking, outbound ORDER BY route ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING
    )
)

SELECT
    booking, outbound, party, flight_id, fare_conditions, places_before,
    -- Late buyers pay more.
    (base_price * CASE fare_conditions WHEN 'Business' THEN 3 WHEN 'Comfort' THEN 2 ELSE 1 END * (143 - days_ahead)) * 0.01
        AS price,
    starts - make_interval(mins => 60 + demo.pick(booking, 'check-in', 1320)) AS checks_in,
    coalesce(bool_or(comes_too_late) OVER (PARTITION BY booking, outbound ORDER BY route), false) AS is_missed,
    -- Nobody buys the way back without the way there.
    fits AND bool_or(fits AND outbound) OVER (PARTITION BY booking) AS is_sold
FROM judged;

ANALYZE new_legs;

CREATE TEMP TABLE sales ON COMMIT DROP AS
WITH totals AS (
    SELECT booking, sum(price * party) AS total_amount, bool_or(NOT outbound) AS returns
    FROM new_legs
    WHERE is_sold
    GROUP BY booking
)

SELECT booking, demo.book_ref(booking) AS book_ref, book_date, day_no, household, party, total_amount, returns
FROM wishes
JOIN totals USING (booking)
ORDER BY booking;

INSERT INTO bookings.bookings
SELECT book_ref, book_date, total_amount FROM sales
ON CONFLICT DO NOTHING;

INSERT INTO bookings.tickets
SELECT
    demo.ticket_no(booking, member, direction = 0),
    book_ref,
    demo.passenger_id(household * 4 + member),
    demo.passenger_name(household * 4 + member, day_no),
    direction = 0
FROM sales, generate_series(0, party - 1) AS member, generate_series(0, returns::integer) AS direction
ON CONFLICT DO NOTHING;

INSERT INTO bookings.segments
SELECT demo.ticket_no(booking, member, outbound), flight_id, fare_conditions, price
FROM new_legs, generate_series(0, party - 1) AS member
WHERE is_sold
ON CONFLICT DO NOTHING;
