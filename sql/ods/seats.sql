/*
description: One row per seat of an airplane model, typed. A row that left the source stays, marked as deleted.
key: [airplane_code, seat_no]
distributed_by: [airplane_code]
on_delete: mark
not_empty: true
same_keys_as: stg.seats
columns:
  fare_conditions: {required: true}
*/
SELECT airplane_code, seat_no, fare_conditions
FROM stg.seats
