/*
 * The access method wbtree, an equality index for scattered keys that outgrow memory.  _PG_init()
 * registers it.
 */
#ifndef PMACCEL_WBTREE_METHOD_H
#define PMACCEL_WBTREE_METHOD_H

#include "am/pools/method.h"

extern const Method wbtree_method;

#endif
