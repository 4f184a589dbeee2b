tickets are grouped by how far ahead they were booked:
  given:
    fact.flights:
      - {flight_id: 1, flight_date: 2025-03-10}
      - {flight_id: 2, flight_date: 2025-03-10}
      - {flight_id: 3, flight_date: 2025-03-01}
    fact.flight_sales:
      - {flight_id: 1, book_date: 2025-03-01, price: 100}
      - {flight_id: 2, book_date: 2025-03-01, price: 50.50}
      - {flight_id: 3, book_date: 2025-03-01, price: 300}
      - {flight_id: 1, book_date: 2025-02-28, price: 80}
  expect:
    - {book_date: 2025-02-28, days_before_departure: 10, tickets_sold: 1, total_revenue: 80}
    - {book_date: 2025-03-01, days_before_departure: 9, tickets_sold: 2, total_revenue: 150.50}
    - {book_date: 2025-03-01, days_before_departure: 0, tickets_sold: 1, total_revenue: 300}

no sales give no rows:
  expect: []
