"""Measuring a backend's own memory from outside."""

import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import wait_until

MEGABYTE = 2**20


def private_memory(connection):
    """The backend's resident bytes, without shared buffers and pools."""
    status = Path(f"/proc/{connection.info.backend_pid}/status").read_text()
    return int(re.search(r"RssAnon:\s*(\d+) kB", status)[1]) * 1024


def peak_growth(connection, statement):
    """The statement's result, and the most that the backend was seen to grow while it ran."""
    before = peak = private_memory(connection)
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(connection.execute, statement)

        def sample():
            nonlocal peak
            peak = max(peak, private_memory(connection))
            return running.done()

        wait_until(sample, "the statement to end", timeout=280)
    return running.result(), peak - before
