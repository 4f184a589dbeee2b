{# Each fault spoils rows on or near the day given, and returns for each its day and the statement that mends it. #}

{% macro middle_day() %}
SELECT first_day + (least(last_day, current_date) - first_day) / 2 FROM demo.state
{% endmacro %}

{% macro blank_name(day) %}
UPDATE bookings.tickets AS t SET passenger_name = ''
FROM (
    SELECT ticket_no, passenger_name, book_date::date AS day
    FROM bookings.tickets JOIN bookings.bookings USING (book_ref)
    WHERE book_date::date = {{ day }}
    ORDER BY ticket_no LIMIT 3
) AS was
WHERE t.ticket_no = was.ticket_no
RETURNING was.day, format(
    'UPDATE bookings.tickets SET passenger_name = %L WHERE ticket_no = %L', was.passenger_name, t.ticket_no
)
{% endmacro %}

{# This fault is placed a day earlier, so that it shows beside the faults that hold the day further upstream. #}
{% macro negative_price(day) %}
UPDATE bookings.segments AS s SET price = -s.price
FROM (
    SELECT ticket_no, flight_id, price, book_date::date AS day
    FROM bookings.segments JOIN bookings.tickets USING (ticket_no) JOIN bookings.bookings USING (book_ref)
    WHERE price > 0
        AND book_date::date = (SELECT greatest({{ day }}::date - 1, min(book_date)::date) FROM bookings.bookings)
    ORDER BY ticket_no, flight_id LIMIT 2
) AS was
WHERE (s.ticket_no, s.flight_id) = (was.ticket_no, was.flight_id)
RETURNING was.day, format(
    'UPDATE bookings.segments SET price = %L WHERE ticket_no = %L AND flight_id = %L',
    was.price, s.ticket_no, s.flight_id
)
{% endmacro %}

{# No generated booking has a reference that begins with a tilde. #}
{% macro volume_spike(day) %}
INSERT INTO bookings.bookings
SELECT '~' || lpad(to_hex(row_number() OVER ()), 5, '0'), book_date, 0
FROM bookings.bookings CROSS JOIN generate_series(1, 4)
WHERE book_date::date = {{ day }}::date + 1
RETURNING book_date::date, $$DELETE FROM bookings.bookings WHERE book_ref LIKE '~%'$$
{% endmacro %}

{# The remedy has the next sync rebuild the day, as a backfill of it would. #}
{% macro edited_mart(day) %}
UPDATE dm.sales_report SET total_revenue = total_revenue * 10
WHERE (flight_date, departure_airport_code, arrival_airport_code, fare_conditions) IN (
    SELECT flight_date, departure_airport_code, arrival_airport_code, fare_conditions
    FROM dm.sales_report
    WHERE flight_date = (SELECT min(flight_date) FROM dm.sales_report WHERE flight_date >= {{ day }}::date + 2)
    ORDER BY total_revenue DESC LIMIT 3
)
RETURNING flight_date, format(
    $$UPDATE meta.days SET revisit = true WHERE table_name = 'dm.sales_report' AND day = %L$$, flight_date
)
{% endmacro %}

{# The route's version is made to end too early, at its last flight that has a ticket. #}
{% macro late_route(day) %}
UPDATE bookings.routes AS r SET validity = tstzrange(lower(was.validity), was.last_departure)
FROM (
    SELECT v.route_no, v.validity, max(f.scheduled_departure) AS last_departure
    FROM bookings.routes AS v
    JOIN bookings.flights AS f ON f.route_no = v.route_no AND v.validity @> f.scheduled_departure
    WHERE f.scheduled_departure > lower(v.validity) AND f.flight_id IN (SELECT flight_id FROM bookings.segments)
    GROUP BY v.route_no, v.validity
    ORDER BY abs(max(f.scheduled_departure)::date - {{ day }}::date), v.route_no, v.validity LIMIT 1
) AS was
WHERE (r.route_no, r.validity) = (was.route_no, was.validity)
RETURNING was.last_departure::date, format(
    'UPDATE bookings.routes SET validity = %L WHERE route_no = %L AND validity = %L',
    was.validity, r.route_no, r.validity
)
{% endmacro %}
