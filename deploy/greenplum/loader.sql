-- The role that loads the warehouse. It is no superuser, and owns the schemas that its migrations create.
\set password `printenv LOADER_PASSWORD`
CREATE ROLE dwh LOGIN PASSWORD :'password';
GRANT CONNECT, CREATE, TEMPORARY ON DATABASE warehouse TO dwh;
