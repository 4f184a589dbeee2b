/*
description: Made-up sales, so that the project runs before it has a source.
key: [sale_id]
columns:
  sale_id: {type: integer, doc: Number of the sale}
  product: {type: text, required: true, doc: What was sold}
  amount: {type: numeric(10,2), required: true, doc: What was paid}
checks:
  amount_is_not_negative: amount >= 0
*/
SELECT sale_id, product, amount
FROM (VALUES (1, 'tea', 4.50), (2, 'coffee', 6.00), (3, 'tea', 9.00)) AS sales (sale_id, product, amount)
