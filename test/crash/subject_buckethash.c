/*
 * Bucket Hash, on keys that scatter and on keys that pile up.
 */
#include "buckethash_keys.h"
#include "subject.h"

static const BhPattern mixed = BH_MIXED;
static const BhPattern random_keys = BH_RANDOM;

SUBJECT(buckethash_mixed, &buckethash_ops, &mixed, 900, bh_test_entry, bh_test_build,
		bh_test_search)
SUBJECT(buckethash_random, &buckethash_ops, &random_keys, 500, bh_test_entry, bh_test_build,
		bh_test_search)
