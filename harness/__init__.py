"""Private PostgreSQL clusters that run this checkout's build of pmaccel.

    with Cluster(Installation.build()).start() as cluster, cluster.connect() as connection:
        connection.execute("CREATE EXTENSION pmaccel")

Nothing is installed system-wide, and nothing outlives the Python process.
"""

from harness.cluster import Cluster, Connection, Settings
from harness.installation import Installation
from harness.process import HarnessError, wait_until

__all__ = ["Cluster", "Connection", "HarnessError", "Installation", "Settings", "wait_until"]
