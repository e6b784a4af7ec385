-- Many tables of 100 rows, where the cost per table is all that counts. PostgreSQL.
-- psql -v tables=1000 -f small_tables.sql
SET synchronous_commit = off;
SELECT format('CREATE TABLE small_%s (id integer PRIMARY KEY, name text NOT NULL, amount numeric(12, 2), created_at timestamptz)', n),
       format($$INSERT INTO small_%s
                SELECT i, md5((i * %1$s)::text), i * %1$s / 100.0, timestamptz '2024-01-01 00:00+00' + i * interval '1 hour'
                FROM generate_series(1, 100) AS i$$, n)
FROM generate_series(1, :tables) AS n \gexec
VACUUM (FREEZE, ANALYZE);
