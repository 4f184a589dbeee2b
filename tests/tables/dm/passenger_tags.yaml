each threshold belongs to the tier above it:
  given:
    dm.passenger_loyalty:
      - {passenger_id: a, total_spent: 29999.99, total_bookings: 2, favorite_fare_conditions: Economy}
      - {passenger_id: b, total_spent: 30000, total_bookings: 3, favorite_fare_conditions: Comfort}
      - {passenger_id: c, total_spent: 100000, total_bookings: 1, favorite_fare_conditions: Business}
  expect:
    - {passenger_id: a, tag: spend_tier, value: low}
    - {passenger_id: a, tag: favorite_cabin, value: Economy}
    - {passenger_id: b, tag: spend_tier, value: medium}
    - {passenger_id: b, tag: favorite_cabin, value: Comfort}
    - {passenger_id: b, tag: frequent_flyer, value: yes}
    - {passenger_id: c, tag: spend_tier, value: high}
    - {passenger_id: c, tag: favorite_cabin, value: Business}

home is the commonest departure, and of a round trip its start:
  given:
    dim.passengers:
      - {passenger_sk: 1, passenger_id: round_trip}
      - {passenger_sk: 2, passenger_id: moved}
      - {passenger_sk: 3, passenger_id: route_unknown}
    dim.airports:
      - {airport_sk: 1, airport_code: SVO}
      - {airport_sk: 2, airport_code: LED}
    ods.flights:
      - {flight_id: 1, scheduled_departure: 2025-03-01 08:00}
      - {flight_id: 2, scheduled_departure: 2025-03-01 20:00}
      - {flight_id: 3, scheduled_departure: 2025-03-08 20:00}
    fact.flight_sales:
      - {passenger_sk: 1, flight_id: 1, departure_airport_sk: 1}
      - {passenger_sk: 1, flight_id: 2, departure_airport_sk: 2}
      - {passenger_sk: 2, flight_id: 1, departure_airport_sk: 1}
      - {passenger_sk: 2, flight_id: 2, departure_airport_sk: 2}
      - {passenger_sk: 2, flight_id: 3, departure_airport_sk: 2}
      - {passenger_sk: 3, flight_id: 3, departure_airport_sk: null}
  expect:
    - {passenger_id: round_trip, tag: home_airport, value: SVO}
    - {passenger_id: moved, tag: home_airport, value: LED}

no passengers give no rows:
  expect: []
