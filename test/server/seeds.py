"""Seeds for the random tests."""

import os
import random


def choose_seed():
    """pytest shows the seed if the test fails. PMACCEL_SEED repeats it."""
    seed = int(os.environ.get("PMACCEL_SEED") or random.SystemRandom().getrandbits(31))
    print(f"PMACCEL_SEED={seed}")
    return seed


def seeded_random():
    return random.Random(choose_seed())
