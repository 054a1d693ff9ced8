/*
 * The Write Buffer tree, tall and with runs of several extents.
 */
#include "subject.h"
#include "wbtree_keys.h"

SUBJECT(wbtree_repeated, &wbtree_ops, &wb_tiny_repeated, 400, wb_test_entry, wb_test_build,
		wb_test_search, .drops_sparingly = true)
SUBJECT(wbtree_middling, &wbtree_ops, &wb_middling, 600, wb_test_entry, wb_test_build,
		wb_test_search, .drops_sparingly = true)
