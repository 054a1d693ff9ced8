"""A server's PostGIS, and its programs for shapefiles."""

import re
import shutil
from pathlib import Path

from harness.cluster import Cluster
from harness.installation import Installation
from harness.process import HarnessError, run

NO_POSTGIS = "this server has no PostGIS; the scripts install it for Debian's and for --postgres 18"


def postgis_version(installation: Installation) -> str:
    """Raises HarnessError if the server has none."""
    control = installation.extension.server.directory("SHAREDIR") / "extension/postgis.control"
    if not control.exists():
        raise HarnessError(NO_POSTGIS)
    return str(re.findall(r"default_version = '(.+)'", control.read_text())[0])


def postgis_program(installation: Installation, name: str) -> str:
    """conda-forge puts it beside the server, and Debian on the PATH."""
    beside_server = installation.extension.server.directory("BINDIR")
    program = shutil.which(name, path=beside_server) or shutil.which(name)
    if program is None:
        raise HarnessError(f"{name} is missing: install the package postgis")
    return program


def load_shapefile(cluster: Cluster, database: str, path: Path, table: str, *options: str) -> None:
    """The shapes go in the column geom, with the SRID of WGS 84."""
    program = postgis_program(cluster.installation, "shp2pgsql")
    script = run([program, "-D", "-s", "4326", "-W", "LATIN1", *options, path, table]).stdout
    cluster.run("psql", "-Xq", "-v", "ON_ERROR_STOP=1", "-d", database, input=script)
