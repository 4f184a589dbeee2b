/*
description: A copy of dm.sales_report, for dashboards.
engine: clickhouse
copy_of: dm.sales_report
key: [flight_date, departure_airport_code, arrival_airport_code, fare_conditions]
partition: flight_date
fresh_within_hours: 26
columns:
  flight_date: {type: Date, doc: The day of scheduled departure}
  departure_airport_code: {type: LowCardinality(String), doc: Where the flights start}
  arrival_airport_code: {type: LowCardinality(String), doc: Where they end}
  fare_conditions: {type: LowCardinality(String), doc: Cabin class}
  departure_city: {type: LowCardinality(String), doc: The city of departure}
  arrival_city: {type: LowCardinality(String), doc: The city of arrival}
  tickets_sold: {type: Int64, doc: Segments sold}
  passengers_boarded: {type: Int64, doc: Passengers who boarded}
  total_revenue: {type: Decimal(18, 2), doc: The sum of the prices}
  avg_price: {type: Decimal(10, 2), doc: Revenue over tickets}
  min_price: {type: Decimal(10, 2), doc: The lowest price}
  max_price: {type: Decimal(10, 2), doc: The highest price}
  boarding_rate: {type: Decimal(9, 4), doc: Boarded over sold}
*/
