-- The generator's own state and vocabulary. Each function is one expression, so that the planner inlines it.
DROP SCHEMA IF EXISTS demo CASCADE;
CREATE SCHEMA demo;

CREATE TABLE demo.state AS
SELECT
    %(first_day)s AS first_day,
    %(last_day)s AS last_day,
    %(bookings_per_day)s AS bookings_per_day,
    %(seed)s::bigint AS seed;

-- Every flight as it will turn out. The source learns of each event only when its time has come.
CREATE TABLE demo.flights (
    flight_id integer,
    route integer,
    day date,
    -- The day on which this run along the line began: shared by flights that connect.
    run date,
    airplane_code text,
    departs timestamptz,
    arrives timestamptz,
    actually_departs timestamptz,
    actually_arrives timestamptz,
    is_cancelled boolean,
    is_on_sale boolean
);

-- One row for each party and flight yet to depart. Refused requests stay too, because they use up places in the queue.
CREATE TABLE demo.legs (
    booking bigint,
    outbound boolean,
    party integer,
    flight_id integer,
    fare_conditions text,
    places_before integer,
    price numeric,
    checks_in timestamptz,
    is_missed boolean,
    is_sold boolean
);

-- Uniform in [0, 1).
CREATE FUNCTION demo.chance(subject bigint, purpose text) RETURNS float8 IMMUTABLE
RETURN (hashint8extended(subject, hashtextextended(purpose, %(seed)s)) & 4294967295)::float8 / 4294967296;

-- Uniform among 0 .. choices - 1.
CREATE FUNCTION demo.pick(subject bigint, purpose text, choices bigint) RETURNS integer IMMUTABLE
RETURN mod(hashint8extended(subject, hashtextextended(purpose, %(seed)s)) & 9223372036854775807, choices);

CREATE FUNCTION demo.one_of(subject bigint, purpose text, choices text[]) RETURNS text IMMUTABLE
RETURN choices[1 + demo.pick(subject, purpose, cardinality(choices))];

CREATE FUNCTION demo.base36_digit(number bigint, unit bigint) RETURNS text IMMUTABLE
RETURN substr('0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ', 1 + mod(number / unit, 36)::integer, 1);

CREATE FUNCTION demo.base36(number bigint) RETURNS text IMMUTABLE
RETURN demo.base36_digit(number, 60466176) || demo.base36_digit(number, 1679616) || demo.base36_digit(number, 46656)
    || demo.base36_digit(number, 1296) || demo.base36_digit(number, 36) || demo.base36_digit(number, 1);

-- The multiplier shares no factor with 36, so references never repeat. The first is 0067E1, which looks like a number.
CREATE FUNCTION demo.book_ref(booking bigint) RETURNS text IMMUTABLE
RETURN demo.base36(booking * 1345325473 + 289513);

CREATE FUNCTION demo.ticket_no(booking bigint, member integer, outbound boolean) RETURNS text IMMUTABLE
RETURN lpad((7100000000 + booking * 8 + member * 2 + (NOT outbound)::integer)::text, 13, '0');

CREATE FUNCTION demo.passenger_id(passenger bigint) RETURNS text IMMUTABLE
RETURN demo.one_of(passenger / 4, 'citizenship', '{BR,CA,CN,DE,ES,FJ,FR,IE,IN,JP,NA,NO,RU,TR,US}')
    || ' ' || lpad((40000000000 + passenger * 7919)::text, 13, '0');

-- A household shares a surname, which changes about once in ten years.
CREATE FUNCTION demo.passenger_name(passenger bigint, day_no integer) RETURNS text IMMUTABLE
RETURN demo.one_of(
    passenger,
    'given name',
    '{Aiko,Amara,Anna,Arjun,Björn,Chloé,Daniel,Elif,Emma,François,Hana,Inés,Ivan,James,João,Kwame,Leila,Li,Lucas,
      Maria,Mateo,Mei,Nadia,Noah,Olga,Omar,Priya,Renée,Seán,Sofia,Tomás,Wei,Yusuf,Zoë}'
) || ' ' || demo.one_of(
    passenger / 4 + (day_no + demo.pick(passenger / 4, 'wedding', 3650)) / 3650,
    'surname',
    '{Andersen,Brown,Chen,Costa,D''Angelo,Dubois,Dvořák,García,Haddad,Ivanov,Johnson,Kim,Kowalski,Lefèvre,Mensah,
      Müller,N''Diaye,Nguyen,Novak,Núñez,O''Brien,Okafor,Patel,Rossi,Sato,Silva,Singh,Smith-Jones,"van der Berg",Yılmaz}'
);

CREATE FUNCTION demo.status(flight demo.flights, moment timestamptz) RETURNS text STABLE
RETURN CASE
    WHEN moment <= flight.departs - interval '24 hours' THEN 'Scheduled'
    WHEN flight.is_cancelled THEN 'Cancelled'
    WHEN moment > flight.actually_arrives THEN 'Arrived'
    WHEN moment > flight.actually_departs THEN 'Departed'
    WHEN moment > flight.actually_departs - interval '40 minutes' THEN 'Boarding'
    WHEN flight.actually_departs > flight.departs + interval '30 minutes' THEN 'Delayed'
    ELSE 'On Time'
END;
