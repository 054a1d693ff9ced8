/*
 * The access method fbrtree, an R-tree for geometric values.  _PG_init() registers it.
 */
#ifndef PMACCEL_FBRTREE_METHOD_H
#define PMACCEL_FBRTREE_METHOD_H

#include "am/pools/method.h"

extern const Method fbrtree_method;

#endif
