{% macro payments(first, end) %}
SELECT
    'P' || b.book_ref AS payment_id,
    b.book_ref,
    b.book_date AS paid_at,
    b.total_amount AS amount,
    min(t.passenger_name) AS payer_name
FROM bookings.bookings AS b
LEFT JOIN bookings.tickets AS t USING (book_ref)
WHERE b.book_date >= {{ first | literal }} AND b.book_date < {{ end | literal }}
GROUP BY b.book_ref, b.book_date, b.total_amount
ORDER BY b.book_date, b.book_ref
{% endmacro %}

{% macro holidays(first_year, last_year) %}
SELECT make_date(year, month, day) AS date, name
FROM generate_series({{ first_year }}, {{ last_year }}) AS year,
    (VALUES (1, 1, 'New Year''s Day'), (3, 8, 'Women''s Day'), (5, 1, 'Labour Day'), (12, 25, 'Christmas Day'))
        AS holidays (month, day, name)
ORDER BY date
{% endmacro %}
