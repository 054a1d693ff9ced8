/*
 * The B³-tree, in each of its key forms.
 */
#include "b3tree_keys.h"
#include "subject.h"

SUBJECT(b3tree_deep, &b3tree_ops, &deep_form, 200, test_entry, test_build, test_search)
SUBJECT(b3tree_word, &b3tree_ops, &word_form, 900, test_entry, test_build, test_search)
SUBJECT(b3tree_pair, &b3tree_ops, &pair_form, 300, test_entry, test_build, test_search)
SUBJECT(b3tree_shared, &b3tree_ops, &shared_form, 400, test_entry, test_build, test_search)
SUBJECT(b3tree_tuple, &b3tree_ops, &tuple_form, 120, test_entry, test_build, test_search)
