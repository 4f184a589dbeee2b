/*
description: Payments as the files in the feed `payments` have them. Of two files with one payment, the newer wins.
feed: payments
key: [payment_id]
partition: paid_at
columns:
  payment_id: {type: text, doc: Payment identifier}
  book_ref: {type: text, required: true, doc: The booking that was paid for}
  paid_at: {type: timestamptz, required: true, doc: When it was paid}
  amount: {type: numeric(12,2), required: true, doc: What was paid; negative for a refund}
  payer_name: {type: text, personal: true, doc: Who paid}
*/
