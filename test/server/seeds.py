"""Seeds for the random tests."""

import os
import random
import zlib


def choose_seed():
    """PMACCEL_SEED if it is set, a new seed under --soak, and otherwise the same one every time.

    pytest shows the seed if the test fails.
    """
    if given := os.environ.get("PMACCEL_SEED"):
        seed = int(given)
    elif os.environ.get("PMACCEL_SOAK") == "1":
        seed = random.SystemRandom().getrandbits(31)
    else:
        # Taken from the test's name, so that the cases of one test try different inputs.
        test_name = os.environ["PYTEST_CURRENT_TEST"].rpartition(" ")[0]
        seed = zlib.crc32(test_name.encode()) >> 1
    print(f"PMACCEL_SEED={seed}")
    return seed


def seeded_random():
    return random.Random(choose_seed())
