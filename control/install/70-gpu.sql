
-- The GPU worker

CREATE FUNCTION pmaccel_gpu_status(
    OUT state text,
    OUT detail text,
    OUT device text,
    OUT worker_pid integer,
    OUT memory_limit bigint,
    OUT memory_used bigint,
    OUT mirrors integer,
    OUT queries bigint,
    OUT fallbacks bigint,
    OUT requests bigint,
    OUT batches bigint,
    OUT psb_searches bigint,
    OUT brute_force_searches bigint,
    OUT mirrors_built bigint,
    OUT evictions bigint,
    OUT restarts bigint)
AS 'MODULE_PATHNAME' LANGUAGE C PARALLEL SAFE;
COMMENT ON FUNCTION pmaccel_gpu_status() IS 'the row of the view pmaccel_gpu';

CREATE VIEW pmaccel_gpu AS SELECT * FROM @extschema@.pmaccel_gpu_status();
COMMENT ON VIEW pmaccel_gpu IS 'the GPU worker, its device, and the searches that it has served';
GRANT SELECT ON pmaccel_gpu TO PUBLIC;

CREATE FUNCTION pmaccel_gpu_mirror_status(
    OUT index regclass,
    OUT operator text,
    OUT vectors bigint,
    OUT dimensions integer,
    OUT bytes bigint,
    OUT read_share double precision,
    OUT queries bigint)
RETURNS SETOF record AS 'MODULE_PATHNAME' LANGUAGE C PARALLEL SAFE ROWS 10;
COMMENT ON FUNCTION pmaccel_gpu_mirror_status() IS 'the rows of the view pmaccel_gpu_mirrors';

CREATE VIEW pmaccel_gpu_mirrors AS SELECT * FROM @extschema@.pmaccel_gpu_mirror_status();
COMMENT ON VIEW pmaccel_gpu_mirrors IS 'the trees of this database that are on the GPU';
GRANT SELECT ON pmaccel_gpu_mirrors TO PUBLIC;
