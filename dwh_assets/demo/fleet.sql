-- Invented airplanes. Each cabin ends at the row given; the two freighters have no rows.
CREATE TEMP TABLE fleet (code, model, model_ru, range, speed, letters, last_business, last_comfort, last_economy)
ON COMMIT DROP AS VALUES
    ('S10', 'Swift 100', 'Стриж-100', 4200, 820, '{A,C,D,E,F}'::text[], 3, 3, 24),
    ('2E5', 'Swift 250', 'Стриж-250', 5100, 830, '{A,B,C,D,E,F}', 3, 3, 25),
    ('H30', 'Heron 300', 'Цапля-300', 6200, 840, '{A,B,C,D,E,F}', 3, 5, 30),
    ('070', 'Albatross 70', 'Альбатрос-70', 13500, 890, '{A,B,C,D,E,F,G}', 3, 6, 30),
    ('A90', 'Albatross 90', 'Альбатрос-90', 15000, 900, '{A,B,C,D,E,F,G,H}', 4, 7, 33),
    ('P4F', 'Pelican 4 Freighter', 'Пеликан-4 грузовой', 13000, 850, '{}', 0, 0, 0),
    ('P8F', 'Pelican 8 Freighter', 'Пеликан-8 грузовой', 14000, 870, '{}', 0, 0, 0);

INSERT INTO bookings.airplanes_data
SELECT code, jsonb_build_object('en', model, 'ru', model_ru), range, speed FROM fleet;

CREATE TABLE demo.seats AS
SELECT
    code AS airplane_code,
    seat_row || letter AS seat_no,
    fare_conditions,
    row_number() OVER (PARTITION BY code, fare_conditions ORDER BY seat_row, letter)::integer AS place
FROM fleet,
    generate_series(1, last_economy) AS seat_row,
    unnest(letters) AS letter,
    LATERAL (
        SELECT CASE
            WHEN seat_row <= last_business THEN 'Business' WHEN seat_row <= last_comfort THEN 'Comfort' ELSE 'Economy'
        END
    ) AS cabin (fare_conditions);

CREATE TABLE demo.cabins AS
SELECT airplane_code, fare_conditions, count(*) AS places FROM demo.seats GROUP BY airplane_code, fare_conditions;

INSERT INTO bookings.seats SELECT airplane_code, seat_no, fare_conditions FROM demo.seats;

ANALYZE demo.seats, demo.cabins;
