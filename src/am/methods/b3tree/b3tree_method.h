/*
 * The access method b3tree, an ordered index that can stand in for btree.  _PG_init() registers it.
 */
#ifndef PMACCEL_B3TREE_METHOD_H
#define PMACCEL_B3TREE_METHOD_H

#include "am/pools/method.h"

extern const Method b3tree_method;

#endif
