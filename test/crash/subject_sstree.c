/*
 * The forest of SS-trees, with every kind of pack.
 */
#include "sstree_vectors.h"
#include "subject.h"

SUBJECT(sstree_floats, &sstree_ops, &coarse_form, 240, vector_entry, vector_build, vector_search)
SUBJECT(sstree_points, &sstree_ops, &point_form, 200, vector_entry, vector_build, vector_search)
SUBJECT(sstree_projected, &sstree_ops, &short_projected_form, 140, vector_entry, vector_build,
		vector_search)
