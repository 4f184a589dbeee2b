the sales of one product add up:
  given:
    sample.sales:
      - {product: tea, amount: 1.50}
      - {product: tea, amount: 2}
      - {product: cocoa, amount: 5}
  expect:
    - {product: tea, sales: 2, revenue: 3.50}
    - {product: cocoa, sales: 1, revenue: 5}

no sales give no rows:
  expect: []
