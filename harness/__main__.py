"""Build the extension and run a command, by default psql, against a fresh private cluster."""

import argparse
import sys

from harness import Cluster, Installation
from harness.command import add_settings_option, command_parser, exit_with
from harness.process import run_in_foreground

DATABASE = "pmaccel"


def main() -> int:
    parser = command_parser("server", __doc__)
    add_settings_option(parser)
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
    exit_with(main)
