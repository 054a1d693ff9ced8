-- Keys that tempt an index: the ends of a type's range, and equal values with different bytes.
SET client_min_messages = error;
SET datestyle = iso;
SET timezone = 'UTC';
SET enable_seqscan = off;
SET enable_bitmapscan = off;

CREATE FUNCTION through_index(query text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    plan json;
    answer text;
BEGIN
    EXECUTE 'EXPLAIN (FORMAT JSON) ' || query INTO plan;
    ASSERT plan::text LIKE '%"Index Name": "sample_key"%', plan;
    EXECUTE query INTO answer;
    RETURN answer;
END
$$;

-- Each value is stored before the build and again after it, so each must be found twice.
CREATE FUNCTION times_found(type text, samples text[], OUT counts text, OUT in_order text)
LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('CREATE TABLE sample AS SELECT unnest(%L::%s[]) AS key', samples || NULL::text, type);
    CREATE INDEX sample_key ON sample USING b3tree (key);
    INSERT INTO sample TABLE sample;
    SELECT string_agg(through_index(format('SELECT count(*) FROM sample WHERE key = %L', s)), ' ')
    INTO counts FROM unnest(samples) s;
    in_order := through_index('SELECT ARRAY(SELECT DISTINCT key FROM sample ORDER BY key)');
    DROP TABLE sample;
END
$$;

\pset format unaligned
SELECT type, (times_found).* FROM (VALUES
    ('int2', '{0, -1, -32768, 32767}'::text[]),
    ('int4', '{0, -1, -2147483648, 2147483647}'),
    ('int8', '{0, -1, -9223372036854775808, 9223372036854775807}'),
    ('float4', '{0, -1, -Infinity, Infinity, NaN, -3.4028235e38, 3.4028235e38, 1e-45}'),
    ('float8', '{0, -1, -Infinity, Infinity, NaN, 1.7976931348623157e308, -5e-324}'),
    ('date', '{2000-01-01, 1999-12-31, -infinity, infinity, 4714-11-24 BC, 5874897-12-31}'),
    ('timestamp', '{2000-01-01, 1999-12-31 23:59:59.999999, -infinity, infinity}'),
    ('timestamptz', '{2000-01-01 00:00+00, 1999-12-31 23:59:59.999999+00, -infinity, infinity}'),
    ('uuid', '{00000000000000000000000000000000, ffffffffffffffffffffffffffffffff}'),
    ('pg_lsn', '{0/0, FFFFFFFF/FFFFFFFF}'),
    ('bytea', '{"", "\\x00", "\\xffffffffffffffff", "\\xffffffffffffffffff"}'),
    ('text', '{"", 0, -1}')
) AS cases (type, samples), times_found(type, samples);

-- Two spellings are one key: either finds both, they make one group, and UNIQUE takes only one.
CREATE FUNCTION one_key(type text, a text, b text, OUT matches text, OUT groups text, OUT refused bool)
LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('CREATE TABLE sample (key %s)', type);
    EXECUTE format('INSERT INTO sample VALUES (%L)', a);
    CREATE INDEX sample_key ON sample USING b3tree (key);
    BEGIN
        CREATE UNIQUE INDEX ON sample USING b3tree (key);
        EXECUTE format('INSERT INTO sample VALUES (%L)', b);
    EXCEPTION WHEN unique_violation THEN
        refused := true;
    END;
    EXECUTE format('INSERT INTO sample VALUES (%L)', b);
    matches := through_index(format('SELECT ARRAY(SELECT key FROM sample WHERE key = %L)', b));
    groups := through_index('SELECT ARRAY(SELECT count(*) FROM sample GROUP BY key ORDER BY key)');
    DROP TABLE sample;
END
$$;

SELECT type, (one_key).* FROM (VALUES
    ('numeric', '1.0', '1.00'),
    ('float4', '-0', '0'),
    ('float8', '0', '-0'),
    ('interval', '1 day', '24 hours'),
    ('char(4)', 'ab', 'ab  '),
    ('bpchar COLLATE "C"', 'ab', 'ab  '),
    ('varchar(2)', 'ab', 'ab'),
    ('numeric[]', '{1.0}', '{1.00}'),
    ('jsonb', '[1.0]', '[1.00]')
) AS cases (type, a, b), one_key(type, a, b);

DROP FUNCTION through_index, times_found, one_key;
