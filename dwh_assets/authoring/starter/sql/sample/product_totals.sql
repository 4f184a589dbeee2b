/*
description: Sales per product.
key: [product]
columns:
  product: {type: text, doc: What was sold}
  sales: {type: bigint, required: true, doc: How many times}
  revenue: {type: numeric(18,2), required: true, doc: The sum of the amounts}
*/
SELECT product, count(*) AS sales, sum(amount) AS revenue
FROM sample.sales
GROUP BY product
