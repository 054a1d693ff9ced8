"""Compile the extension with warnings as errors."""

from harness.build import Build, Server
from harness.command import exit_with


def main() -> int:
    server = Server()
    # -Wextra spares the server's headers only as system headers.
    flags = f"-Wall -Wextra -Werror -isystem {server.directory('INCLUDEDIR-SERVER')}"
    Build(server, "strict", flags).compile("--keep-going")
    return 0


if __name__ == "__main__":
    exit_with(main)
