"""Compile the extension with warnings as errors."""

from harness.build import Build, Server
from harness.command import exit_with


def main() -> int:
    Build(Server(), strict=True).compile("--keep-going")
    return 0


if __name__ == "__main__":
    exit_with(main)
