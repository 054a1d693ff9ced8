"""What the commands in scripts/ share."""

import argparse
import signal
import sys
from collections.abc import Callable
from typing import NoReturn

from harness.process import HarnessError

# scripts/setup.sh has taken these out of the command line by the time Python sees it.
SERVER_HELP = (
    "--postgres N (15 to 18) or the variable PG_CONFIG chooses the server. "
    "--cassert takes a build of that version with assertions instead."
)


def command_parser(name: str, description: str | None) -> argparse.ArgumentParser:
    return argparse.ArgumentParser(
        prog=f"scripts/{name}", description=description, epilog=SERVER_HELP, allow_abbrev=False
    )


def add_settings_option(parser: argparse.ArgumentParser) -> None:
    def setting(text: str) -> tuple[str, str]:
        name, value = text.split("=", 1)
        return name, value

    parser.add_argument(
        "-c",
        dest="settings",
        metavar="NAME=VALUE",
        type=setting,
        action="append",
        default=[],
        help="a server setting",
    )


def exit_with(main: Callable[[], int]) -> NoReturn:
    """Run a command, ending with a plain message rather than a traceback where there is one."""
    try:
        sys.exit(main())
    except HarnessError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
