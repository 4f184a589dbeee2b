/*
description: One row per payment, typed. A row that a corrected file dropped stays, marked as deleted.
key: [payment_id]
partition: src_date
on_delete: mark
same_keys_as: stg.payments
columns:
  book_ref: {references: ods.bookings}
  paid_at: {required: true}
  amount: {required: true}
  src_date: {required: true, doc: The day of the payment}
on_failure:
  no_orphans: warn
  # Any share: every row whose paid_at cannot be read falls among the rows without a day.
  values_cast: {quarantine: 1}
*/
SELECT payment_id, book_ref, paid_at, amount, payer_name, src_date
FROM stg.payments
