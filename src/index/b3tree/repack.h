/*
 * What insert.c does with a full leaf.  Private to this folder.
 */
#ifndef PMACCEL_B3TREE_REPACK_H
#define PMACCEL_B3TREE_REPACK_H

#include "index/b3tree/change.h"

/*
 * Writes one or two new leaves with the live entries of a locked one.  They have the new key too,
 * unless *has_key says otherwise.  "parent" is the node whose right child that key would have
 * become, or zero.
 */
extern PoolStatus leaf_repack(Change *change, const Page *leaf, const B3Key *key, uint32_t parent,
							  Replacement *replacement, bool *has_key);

#endif
