-- What tables.sql has for the built-in types, for PostGIS's.  All values are valid and have one SRID.
CREATE TABLE places (k int, geom geometry, site geography);

CREATE PROCEDURE refill_places(step int, remainder int) LANGUAGE sql AS $$
    DELETE FROM places WHERE k % step = remainder;
    INSERT INTO places
    SELECT n, sometimes_null(n, CASE WHEN n % 3 = 0 THEN ST_Expand(spot, 1 + n % 5) ELSE spot END),
        sometimes_null(n + 1, spot::geography)
    FROM generate_series(remainder, 299, step) n, ST_Point(n * 31 % 101, n % 37) spot
$$;

CREATE VIEW places_in_window AS
    SELECT * FROM places
    WHERE ST_Intersects(geom, ST_MakeEnvelope(10, 5, 40, 20)) OR ST_DWithin(site, 'POINT(80 30)', 5e5);
CREATE VIEW nearest_places AS
    SELECT near.* FROM (SELECT * FROM places ORDER BY site <-> 'POINT(9 9)' LIMIT 8) origin,
        LATERAL (SELECT * FROM places WHERE ST_DWithin(geom, origin.geom, 9)) near;
