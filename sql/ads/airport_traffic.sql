/*
description: A copy of dm.airport_traffic, for dashboards.
engine: clickhouse
copy_of: dm.airport_traffic
key: [traffic_date, airport_code]
partition: traffic_date
fresh_within_hours: 26
columns:
  traffic_date: {type: Date, doc: The day of scheduled departure}
  airport_code: {type: LowCardinality(String), doc: IATA code}
  departures_flights: {type: Int64, doc: Departing flights with a ticket}
  departures_passengers: {type: Int64, doc: Passengers who boarded them}
  departures_revenue: {type: Decimal(18, 2), doc: Their revenue}
  arrivals_flights: {type: Int64, doc: Arriving flights with a ticket}
  arrivals_passengers: {type: Int64, doc: Passengers who boarded them}
  arrivals_revenue: {type: Decimal(18, 2), doc: Their revenue}
*/
