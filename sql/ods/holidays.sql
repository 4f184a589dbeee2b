/*
description: One row per public holiday, typed. A row that left the newest file stays, marked as deleted.
key: [date]
on_delete: mark
same_keys_as: stg.holidays
*/
SELECT date, name
FROM stg.holidays
