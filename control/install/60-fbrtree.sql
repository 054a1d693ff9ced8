
-- fbrtree: an R-tree

CREATE FUNCTION pmaccel_fbrtree_handler(internal) RETURNS index_am_handler
    AS 'MODULE_PATHNAME' LANGUAGE C STRICT;
COMMENT ON FUNCTION pmaccel_fbrtree_handler(internal) IS 'handler of fbrtree';

CREATE ACCESS METHOD fbrtree TYPE INDEX HANDLER pmaccel_fbrtree_handler;

COMMENT ON ACCESS METHOD fbrtree IS 'R-tree index for geometric values';

CREATE OPERATOR CLASS point_ops DEFAULT FOR TYPE pg_catalog.point USING fbrtree AS
    OPERATOR 1 pg_catalog.<<,
    OPERATOR 5 pg_catalog.>>,
    OPERATOR 6 pg_catalog.~=,
    OPERATOR 10 pg_catalog.<<|,
    OPERATOR 11 pg_catalog.|>>,
    OPERATOR 15 pg_catalog.<-> FOR ORDER BY pg_catalog.float_ops,
    OPERATOR 28 pg_catalog.<@ (pg_catalog.point, pg_catalog.box),
    OPERATOR 29 pg_catalog.<^,
    OPERATOR 30 pg_catalog.>^,
    OPERATOR 48 pg_catalog.<@ (pg_catalog.point, pg_catalog.polygon),
    OPERATOR 68 pg_catalog.<@ (pg_catalog.point, pg_catalog.circle);

CREATE OPERATOR CLASS box_ops DEFAULT FOR TYPE pg_catalog.box USING fbrtree AS
    OPERATOR 1 pg_catalog.<<, OPERATOR 2 pg_catalog.&<, OPERATOR 3 pg_catalog.&&,
    OPERATOR 4 pg_catalog.&>, OPERATOR 5 pg_catalog.>>, OPERATOR 6 pg_catalog.~=,
    OPERATOR 7 pg_catalog.@>, OPERATOR 8 pg_catalog.<@, OPERATOR 9 pg_catalog.&<|,
    OPERATOR 10 pg_catalog.<<|, OPERATOR 11 pg_catalog.|>>, OPERATOR 12 pg_catalog.|&>,
    OPERATOR 15 pg_catalog.<-> (pg_catalog.box, pg_catalog.point)
        FOR ORDER BY pg_catalog.float_ops;

CREATE OPERATOR CLASS poly_ops DEFAULT FOR TYPE pg_catalog.polygon USING fbrtree AS
    OPERATOR 1 pg_catalog.<<, OPERATOR 2 pg_catalog.&<, OPERATOR 3 pg_catalog.&&,
    OPERATOR 4 pg_catalog.&>, OPERATOR 5 pg_catalog.>>, OPERATOR 6 pg_catalog.~=,
    OPERATOR 7 pg_catalog.@>, OPERATOR 8 pg_catalog.<@, OPERATOR 9 pg_catalog.&<|,
    OPERATOR 10 pg_catalog.<<|, OPERATOR 11 pg_catalog.|>>, OPERATOR 12 pg_catalog.|&>,
    OPERATOR 15 pg_catalog.<-> (pg_catalog.polygon, pg_catalog.point)
        FOR ORDER BY pg_catalog.float_ops;

CREATE OPERATOR CLASS circle_ops DEFAULT FOR TYPE pg_catalog.circle USING fbrtree AS
    OPERATOR 1 pg_catalog.<<, OPERATOR 2 pg_catalog.&<, OPERATOR 3 pg_catalog.&&,
    OPERATOR 4 pg_catalog.&>, OPERATOR 5 pg_catalog.>>, OPERATOR 6 pg_catalog.~=,
    OPERATOR 7 pg_catalog.@>, OPERATOR 8 pg_catalog.<@, OPERATOR 9 pg_catalog.&<|,
    OPERATOR 10 pg_catalog.<<|, OPERATOR 11 pg_catalog.|>>, OPERATOR 12 pg_catalog.|&>,
    OPERATOR 15 pg_catalog.<-> (pg_catalog.circle, pg_catalog.point)
        FOR ORDER BY pg_catalog.float_ops;

COMMENT ON OPERATOR CLASS point_ops USING fbrtree IS 'finds points by position and by distance';
COMMENT ON OPERATOR CLASS box_ops USING fbrtree IS 'finds boxes by position and by distance';
COMMENT ON OPERATOR CLASS poly_ops USING fbrtree IS 'finds polygons by position and by distance';
COMMENT ON OPERATOR CLASS circle_ops USING fbrtree IS 'finds circles by position and by distance';
