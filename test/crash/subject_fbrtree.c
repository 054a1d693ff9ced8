/*
 * The FBR-tree, with and without the writers' lists.
 */
#include "fbrtree_keys.h"
#include "subject.h"

static const FbrShape tall = {.dimensions = 3, .boxes = true, .node_slots = 6};
static const FbrShape listed = {
	.dimensions = 2, .futures = true, .node_slots = 10, .list_slots = 12};
static const FbrShape points = {.dimensions = 2};

SUBJECT(fbrtree_tall, &fbrtree_ops, &tall, 120, fbr_test_entry, fbr_test_build, fbr_test_search)
SUBJECT(fbrtree_futures, &fbrtree_ops, &listed, 160, fbr_test_entry, fbr_test_build,
		fbr_test_search)
SUBJECT(fbrtree_points, &fbrtree_ops, &points, 200, fbr_test_entry, fbr_test_build, fbr_test_search)
