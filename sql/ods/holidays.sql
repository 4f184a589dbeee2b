/*
description: One row per public holiday, typed. A row that left the newest file stays, marked as deleted.
key: [date]
on_delete: mark
same_keys_as: stg.holidays
columns:
  date: {type: date, doc: The holiday's date}
  name: {type: text, doc: Its name}
*/
SELECT date, name
FROM stg.holidays
