-- The role that the warehouse reads the source with. It can read whatever is restored here later, and write nothing.
\getenv password READER_PASSWORD
CREATE ROLE dwh_reader LOGIN PASSWORD :'password' IN ROLE pg_read_all_data;
