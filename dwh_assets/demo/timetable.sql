-- A line links five airports by four connecting legs, and is flown both ways. Its eight routes are numbered
-- line * 8 + direction * 4 + leg, so the leg back over the same ground is route # 7. Times and weekdays are in UTC.
CREATE TABLE demo.timetable AS
WITH lines AS (
    SELECT
        line,
        line = 0 AS is_cargo,
        -- Line 1 calls at NAN and NUL, so that even the smallest source sells tickets to both.
        CASE WHEN line = 1 THEN 20 ELSE demo.pick(line, 'first stop', 32) END AS first_stop,
        CASE WHEN line = 1 THEN 1 ELSE 1 + demo.pick(line, 'stride', 3) END AS stride,
        CASE
            WHEN line = 0 THEN '{2,5}'
            WHEN line = 1 THEN '{1,2,3,4,5,6,7}'
            ELSE demo.one_of(line, 'weekdays', ARRAY['{1,2,3,4,5,6,7}', '{1,2,3,4,5,6,7}', '{1,3,4,5,6,7}', '{1,2,4,5,7}'])
        END::integer[] AS run_weekdays
    FROM generate_series(0, 2 + %(bookings_per_day)s / 160) AS line
),

legs AS (
    SELECT
        line * 8 + direction * 4 + leg AS route,
        line,
        leg,
        is_cargo,
        run_weekdays,
        origin.code AS departure_airport,
        destination.code AS arrival_airport,
        round(6371 * acos(
            sind(origin.latitude) * sind(destination.latitude)
            + cosd(origin.latitude) * cosd(destination.latitude) * cosd(origin.longitude - destination.longitude)
        ))::integer AS km
    FROM lines
    CROSS JOIN generate_series(0, 1) AS direction
    CROSS JOIN generate_series(0, 3) AS leg
    JOIN tour AS origin ON origin.stop = mod(first_stop + stride * abs(direction * 4 - leg), 32)
    JOIN tour AS destination ON destination.stop = mod(first_stop + stride * abs(direction * 4 - leg - 1), 32)
),

timed AS (
    SELECT
        *,
        30 + km / 70 * 5 AS minutes,
        CASE
            WHEN leg = 0 THEN 5 * demo.pick(route, 'first departure', 288)
            WHEN demo.chance(route, 'stopover') < 0.15 THEN 1440 * (1 + demo.pick(route, 'nights', 2))
            ELSE 50 + 5 * demo.pick(route, 'layover', 24)
        END AS minutes_waited
    FROM legs
),

chained AS (
    SELECT *, (sum(minutes_waited + minutes) OVER (PARTITION BY route / 4 ORDER BY leg) - minutes)::integer AS minute_of_run
    FROM timed
)

SELECT
    route,
    'DW' || lpad((route + 1)::text, greatest(4, length((route + 1)::text)), '0') AS route_no,
    line,
    leg,
    is_cargo,
    departure_airport,
    arrival_airport,
    minute_of_run / 1440 AS day_of_run,
    ARRAY(SELECT mod(weekday - 1 + minute_of_run / 1440, 7) + 1 FROM unnest(run_weekdays) AS weekday ORDER BY 1)
        AS days_of_week,
    time '00:00' + make_interval(mins => mod(minute_of_run, 1440)) AS scheduled_time,
    make_interval(mins => minutes) AS duration,
    ARRAY(SELECT code FROM fleet WHERE range >= km AND (last_economy = 0) = is_cargo ORDER BY range LIMIT 3) AS airplanes,
    2500 + km * 3 AS base_price
FROM chained;

ANALYZE demo.timetable;
