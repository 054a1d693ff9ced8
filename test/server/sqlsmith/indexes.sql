-- Every method, in each form that it has, on the tables of tables.sql.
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

INSERT INTO index_names SELECT indexrelid FROM pg_index JOIN pg_class ON oid = indexrelid
    WHERE relnamespace = 'public'::regnamespace;
