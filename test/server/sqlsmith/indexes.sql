-- Every method, in each form that it has, on the tables of tables.sql and postgis.sql; and live views.
CREATE UNIQUE INDEX ON ordered USING b3tree (id);
CREATE INDEX ON ordered USING b3tree (k) WITH (fillfactor = 10);
CREATE INDEX ON ordered USING b3tree (label DESC, k) INCLUDE (amount);
CREATE INDEX ON ordered USING b3tree (big) WHERE k < 50;
CREATE INDEX ON ordered USING b3tree (lower(label) text_pattern_ops);
CREATE INDEX ON ordered USING b3tree (amount, ratio NULLS FIRST, token);

CREATE UNIQUE INDEX ON hashed USING wbtree (id);
CREATE UNIQUE INDEX ON hashed USING cceh (id, k);
CREATE INDEX ON hashed USING cceh (k) WHERE k IS NOT NULL;
CREATE INDEX ON hashed USING wbtree (label, k);
CREATE INDEX ON hashed USING cceh ((id % 10));
CREATE INDEX ON hashed USING cceh (amount);
CREATE INDEX ON hashed USING cceh (tags);

CREATE INDEX ON bucketed USING buckethash (id);
CREATE INDEX ON bucketed USING buckethash (k);
CREATE INDEX ON bucketed USING buckethash (small) WHERE k > 30;
CREATE INDEX ON bucketed USING buckethash (day);
CREATE INDEX ON bucketed USING buckethash (moment);

CREATE INDEX ON shapes USING fbrtree (place) WITH (futures = on);
CREATE INDEX ON shapes USING fbrtree (frame) WITH (fillfactor = 10);
CREATE INDEX ON shapes USING fbrtree (outline);
CREATE INDEX ON shapes USING fbrtree (ring) WHERE k > 20;
CREATE INDEX ON shapes USING fbrtree (cell) WITH (futures = on);

CREATE INDEX ON vectors USING sstree (v);
CREATE INDEX ON vectors USING sstree (place);

CREATE INDEX ON parted USING b3tree (id, label);
CREATE INDEX ON parted USING cceh (k);
CREATE INDEX ON parted USING buckethash (big);
CREATE INDEX ON parted USING fbrtree (place);
CREATE INDEX ON parted USING sstree (v);

DO $$
DECLARE
    plain record;
BEGIN
    IF to_regclass('places') IS NOT NULL THEN
        CREATE INDEX ON places USING fbrtree (geom);
        CREATE INDEX ON places USING fbrtree (site) WITH (futures = on);
    END IF;
    FOR plain IN SELECT viewname, definition FROM pg_views WHERE viewname LIKE 'live%' LOOP
        EXECUTE format('DROP VIEW %I', plain.viewname);
        PERFORM pmaccel_create_live_view(plain.viewname, plain.definition);
    END LOOP;
END $$;

INSERT INTO relation_names SELECT index FROM pmaccel_indexes UNION ALL SELECT view FROM pmaccel_live_views;
