CREATE TYPE order_status AS ENUM ('new', 'paid', 'sent back');

CREATE TABLE customers (
    id integer PRIMARY KEY,
    name varchar(40) NOT NULL,
    city text,
    referred_by integer REFERENCES customers
);
COMMENT ON TABLE customers IS 'People who buy: one row each.';
COMMENT ON COLUMN customers.city IS 'Where they live, if known';

CREATE TABLE orders (
    id bigint PRIMARY KEY,
    customer_id integer REFERENCES customers,
    placed_at timestamptz NOT NULL,
    status order_status NOT NULL
);

CREATE TABLE items (
    order_id bigint REFERENCES orders ON DELETE CASCADE,
    line smallint,
    product text NOT NULL,
    price numeric(10,2) NOT NULL,
    PRIMARY KEY (order_id, line)
);

INSERT INTO customers VALUES (1, 'Customer 1', 'Oslo', NULL), (2, 'Customer 2', '', 1), (3, '', NULL, 1);
INSERT INTO orders
SELECT n, nullif(n % 4, 0), timestamptz '2025-03-03 12:00Z' + n * interval '9 hours', 'new' FROM generate_series(1, 12) AS n;
INSERT INTO items SELECT id, line, 'product ' || line, id + line / 4.0 FROM orders, generate_series(1, 3) AS line;
