/*
description: One row per passenger, under the name on the ticket that was booked last.
key: [passenger_id]
surrogate_key: passenger_sk
same_keys_as: SELECT DISTINCT passenger_id FROM ods.tickets
columns:
  passenger_sk: {type: integer, doc: Surrogate key}
  passenger_name: {required: true}
*/
SELECT DISTINCT ON (passenger_id) passenger_id, passenger_name
FROM ods.tickets
ORDER BY passenger_id, booked_at DESC, ticket_no DESC
