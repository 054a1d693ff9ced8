"""What the other tests rely on: a server free of installed files, fixed seeds, and seen faults."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from harness import Cluster, wait_until
from harness.build import Server
from harness.installation import copy_server
from harness.scratch import scratch


def test_a_copy_of_a_server_holds_nothing_of_an_installed_pmaccel(installation):
    # A first copy stands for the machine's server, which a test must not write to.
    machine = Server()
    root = scratch().new_directory("machine-")
    copy_server(machine, root)
    installation.extension.compile("install", f"DESTDIR={root}")
    for name in ("BINDIR", "PKGLIBDIR", "SHAREDIR"):
        machine.config[name] = f"{root}{machine.config[name]}"
    (machine.directory("PKGLIBDIR") / "pmaccel_cuda.so").touch()
    (machine.directory("SHAREDIR") / "extension/pmaccel--0.9--1.0.sql").touch()

    def names_below(directory):
        return {path.name for path in directory.rglob("*")}

    second_root = scratch().new_directory("copy-")
    copy_server(machine, second_root)
    left_out = names_below(root) - names_below(second_root)
    assert {"pmaccel.so", "pmaccel.control", "pmaccel_cuda.so"} <= left_out
    assert left_out == {name for name in names_below(root) if "pmaccel" in name}


def seed_of_a_new_process(test="one", **variables):
    environment = {"PYTEST_CURRENT_TEST": f"{test} (call)", **variables}
    command = [sys.executable, "-c", "import seeds; seeds.choose_seed()"]
    return subprocess.check_output(command, cwd=Path(__file__).parent, env=environment, text=True)


def test_seeds_are_fixed_except_in_a_soak():
    assert seed_of_a_new_process() == seed_of_a_new_process() != seed_of_a_new_process("other")
    assert seed_of_a_new_process(PMACCEL_SOAK="1") != seed_of_a_new_process(PMACCEL_SOAK="1")
    assert seed_of_a_new_process(PMACCEL_SOAK="1", PMACCEL_SEED="7") == "PMACCEL_SEED=7\n"


@pytest.mark.parametrize(("sent", "is_fault"), [(signal.SIGSEGV, True), (signal.SIGKILL, False)])
def test_a_crash_is_a_fault_unless_a_test_caused_it(installation, sent, is_fault):
    with Cluster(installation, {"fsync": False}).start() as cluster, cluster.connect() as db:
        os.kill(db.info.backend_pid, sent)
        wait_until(lambda: "was terminated" in cluster.log(), "the postmaster to notice")
        assert bool(cluster.faults()) == is_fault
