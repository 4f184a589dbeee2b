/*
description: Public holidays as the newest file in the feed `holidays` has them.
feed: holidays
snapshot: true
key: [date]
columns:
  date: {type: date, doc: The holiday's date}
  name: {type: text, doc: Its name}
*/
