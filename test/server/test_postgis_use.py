"""fbrtree on PostGIS's types, through failures and copies, and under PostGIS's clients."""

import psycopg
import pytest
import sqlalchemy
from geoalchemy2 import Geography, Geometry
from postgis_support import create_postgis, require_postgis
from replicas import REPLICATION, start_standby, verify_all
from servers import crash, hold_back_wal, start_server
from spatial_values import assert_as_scanned, searched
from sqlalchemy import Column, Index, Integer, MetaData, func, select
from subjects import Subject, answer, churn, create_tables, expect_opened_by, scalar

from harness.postgis import load_shapefile, postgis_program
from harness.process import run
from harness.replication import await_replay, promote

SHAPE = """CASE {n} % 29
    WHEN 0 THEN 'SRID=4326;POLYGON EMPTY'
    WHEN 1 THEN ST_MakeLine(ST_Point({n} % 101, 3, 4326), ST_Point(5, {n} % 37, 4326))
    WHEN 2 THEN ST_Expand(ST_Point({n} % 101, {n} % 37, 4326), 2)
    ELSE ST_Point({n} * 7919 % 101, {n} % 37 + sin({n}), 4326) END"""


def subject(kind, distance):
    queries = (
        f"SELECT n FROM {{table}} WHERE ST_DWithin(k, {{key}}, {distance}) AND {{predicate}}",
        "SELECT n FROM {table} WHERE ST_Intersects({key}, k) AND {predicate}",
        "SELECT n FROM {table} WHERE k IS NULL AND {predicate}",
        "SELECT k <-> {key} FROM {table} WHERE {predicate} ORDER BY k <-> {key}",
    )
    return Subject(kind, "fbrtree", kind, SHAPE, queries)


SUBJECTS = [subject("geometry", 12), subject("geography", 1_200_000)]
ROWS = 400


def test_a_crash_and_then_a_standby(make_cluster, db):
    require_postgis(db)
    primary, db = start_server(make_cluster, REPLICATION)
    create_postgis(db)
    tables = create_tables(db, SUBJECTS, ROWS)

    # These rows reach the pools and never the WAL, so recovery must find their entries.
    hold_back_wal(db)
    db.execute("SET synchronous_commit = off")
    for table in tables:
        table.insert(db, ROWS + 1, ROWS + 60)
    db = crash(primary)
    assert [scalar(db, f"SELECT max(n) FROM {table.name}") for table in tables] == [ROWS, ROWS]
    expect_opened_by(db, tables, "recovery")

    _, reader = start_standby(make_cluster, primary)
    churn(db, tables)
    await_replay(db, reader)
    verify_all(reader, tables)
    for table in tables:
        for query in table.queries(probe=2):
            assert answer(reader, query) == answer(db, query) != [], query
    promote(reader)
    expect_opened_by(reader, tables, "rebuild")


def test_dump_and_restore_with_each_extension_in_its_own_schema(db, database, shared_cluster):
    require_postgis(db)
    db.execute("""
        CREATE SCHEMA "Their GIS"; CREATE EXTENSION postgis SCHEMA "Their GIS";
        CREATE SCHEMA bridge; CREATE EXTENSION pmaccel_postgis SCHEMA bridge;
        SET search_path = public, "Their GIS" """)
    tables = create_tables(db, SUBJECTS, ROWS)
    dump = shared_cluster.run("pg_dump", database).stdout
    db.execute('DROP SCHEMA "Their GIS", bridge, public CASCADE; CREATE SCHEMA public')
    shared_cluster.run("psql", "-X", "-v", "ON_ERROR_STOP=1", database, input=dump)
    expect_opened_by(db, tables, "build")

    db.execute("SET search_path = public")
    near = '"Their GIS".ST_DWithin(k, "Their GIS".ST_Point(9, 9, 4326)::"Their GIS".{}, {})'.format
    for table, distance in zip(tables, (9, 900_000), strict=True):
        query = f"SELECT count(*) FROM {table.name} WHERE {near(table.subject.type, distance)}"
        assert searched(db, query, index=table.index) > [(0,)]


def test_cluster_and_an_exclusion_constraint(db):
    create_postgis(db)
    for table in create_tables(db, SUBJECTS, ROWS):
        table.run(db, "CLUSTER {table} USING {index}")
        assert scalar(db, f"SELECT count(DISTINCT n) FROM {table.name}") == ROWS
        table.verify(db)
    db.execute("""
        CREATE TABLE plots (k geometry, EXCLUDE USING fbrtree (k WITH &&));
        INSERT INTO plots VALUES ('LINESTRING(0 0, 2 2)'), ('POINT(3 3)'), (NULL),
            ('POINT EMPTY'), ('POINT EMPTY')""")
    with pytest.raises(psycopg.errors.ExclusionViolation):
        db.execute("INSERT INTO plots VALUES ('POINT(0 2)')")


def test_shp2pgsql_loads_into_an_indexed_table(db, database, shared_cluster, tmp_path):
    create_postgis(db)
    db.execute("""CREATE TABLE drawn AS
        SELECT n, ST_Buffer(ST_Point(n % 20, n / 20, 4326), 0.4) FROM generate_series(1, 400) n""")
    shapefile = tmp_path / "drawn.shp"
    dumper = postgis_program(shared_cluster.installation, "pgsql2shp")
    run([dumper, "-f", shapefile, database, "drawn"], env=shared_cluster.environment())
    for table, kind, options in [("flat", "geometry", []), ("round", "geography", ["-G"])]:
        load_shapefile(shared_cluster, database, shapefile, table, "-g", "k", *options)
        db.execute(f"CREATE INDEX t_k ON {table} USING fbrtree (k)")
        load_shapefile(shared_cluster, database, shapefile, table, "-a", "-g", "k", *options)
        query = f"SELECT n FROM {table} WHERE ST_Covers(k, ST_Point(3.1, 2.1, 4326)::{kind})"
        assert assert_as_scanned(db, query) == [(43,), (43,)]
        db.execute("SELECT pmaccel_check('t_k'); DROP INDEX t_k")


def test_geoalchemy2(db, connect):
    create_postgis(db)
    engine = sqlalchemy.create_engine("postgresql+psycopg://", creator=connect)
    places = sqlalchemy.Table(
        "places",
        MetaData(),
        Column("id", Integer, primary_key=True),
        Column("flat", Geometry("POINT", srid=4326, spatial_index=False)),
        Column("round", Geography("POINT", srid=4326, spatial_index=False)),
        Index("places_flat", "flat", postgresql_using="fbrtree"),
        Index("places_round", "round", postgresql_using="fbrtree"),
    )
    point = "SRID=4326;POINT({} {})".format
    rows = [{"id": n, "flat": point(n % 50, n // 50)} for n in range(2000)]
    flat, round_ = places.c.flat, places.c["round"]
    ids = select(places.c.id)
    searches = [
        (ids.where(flat.ST_Within(func.ST_MakeEnvelope(2.5, 1.5, 4.5, 2.5, 4326))), [103, 104]),
        (ids.where(flat.intersects(point(3, 2))), [103]),
        (ids.order_by(flat.distance_centroid(point(3.4, 2))).limit(2), [103, 104]),
        (ids.where(func.ST_DWithin(round_, point(3.5, 2), 60000)), [103, 104]),
    ]
    scans = "SELECT " + " + ".join(
        f"pg_stat_get_xact_numscans('{index.name}'::regclass)" for index in places.indexes
    )
    with engine.begin() as connection:
        places.create(connection)
        connection.execute(places.insert(), [row | {"round": row["flat"]} for row in rows])
        connection.exec_driver_sql("ANALYZE places")
        connection.exec_driver_sql("BEGIN")
        for query, expected in searches:
            before = connection.exec_driver_sql(scans).scalar()
            assert sorted(connection.scalars(query)) == expected
            assert connection.exec_driver_sql(scans).scalar() == before + 1, str(query)
        connection.exec_driver_sql("COMMIT")
        reflected = sqlalchemy.Table("places", MetaData(), autoload_with=connection)
    methods = {i.name: i.dialect_options["postgresql"]["using"] for i in reflected.indexes}
    assert methods == {"places_flat": "fbrtree", "places_round": "fbrtree"}
    engine.dispose()
