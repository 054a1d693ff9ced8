"""Build the extension and run a command, by default psql, against a fresh private cluster."""

import argparse
import sys

from harness import Cluster, HarnessError, Installation
from harness.process import run_in_foreground

DATABASE = "pmaccel"


def setting(text: str) -> tuple[str, str]:
    name, value = text.split("=", 1)
    return name, value


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/server", description=__doc__)
    parser.add_argument(
        "-c",
        dest="settings",
        metavar="NAME=VALUE",
        type=setting,
        action="append",
        default=[],
        help="a server setting",
    )
    parser.add_argument("--log", action="store_true", help="print the server's log at the end")
    parser.add_argument("command", nargs=argparse.REMAINDER)
    arguments = parser.parse_args()
    with Cluster(Installation.build(), dict(arguments.settings)).start() as cluster:
        cluster.create_database(DATABASE)
        environment = cluster.environment(DATABASE) | {"SERVER_LOG": str(cluster.log_path)}
        status = run_in_foreground(arguments.command or ["psql"], environment)
        if arguments.log:
            print(cluster.log(), end="", file=sys.stderr)
        return status


if __name__ == "__main__":
    try:
        sys.exit(main())
    except HarnessError as error:
        sys.exit(str(error))
