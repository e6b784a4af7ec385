-- One table of 5 MB values that hardly compress. PostgreSQL.
-- psql -v rows=40 -f large_values.sql
DROP TABLE IF EXISTS large_values;
CREATE TABLE large_values (id integer PRIMARY KEY, body text NOT NULL);
WITH noise AS MATERIALIZED (SELECT string_agg(md5(n::text), '') AS digits FROM generate_series(1, 156249) AS n)
INSERT INTO large_values SELECT i, md5((-i)::text) || digits FROM noise, generate_series(1, :rows) AS i;
VACUUM (FREEZE, ANALYZE) large_values;
