"""The differential test of sstree, for each distance."""

import pytest
import sstree_differential
from sstree_support import OPERATORS


@pytest.mark.parametrize("operator", OPERATORS)
def test_searches_beside_writers_match_a_sequential_scan(connect, soak, operator):
    sstree_differential.run(connect, operator, rounds=150 if soak else 8)
