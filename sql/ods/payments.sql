/*
description: One row per payment, typed. A row that a corrected file dropped stays, marked as deleted.
key: [payment_id]
partition: src_date
on_delete: mark
same_keys_as: stg.payments
columns:
  payment_id: {type: text, doc: Payment identifier}
  book_ref: {type: text, references: ods.bookings, doc: The booking that was paid for}
  paid_at: {type: timestamptz, required: true, doc: When it was paid}
  amount: {type: numeric(12,2), required: true, doc: What was paid; negative for a refund}
  payer_name: {type: text, personal: true, doc: Who paid}
  src_date: {type: date, required: true, doc: The day of the payment}
on_failure:
  no_orphans: warn
  # Any share: every row whose paid_at cannot be read falls among the rows without a day.
  values_cast: {quarantine: 1}
*/
SELECT payment_id, book_ref, paid_at, amount, payer_name, src_date
FROM stg.payments
