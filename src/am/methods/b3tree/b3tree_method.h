/*
 * The access method b3tree.
 */
#ifndef PMACCEL_B3TREE_METHOD_H
#define PMACCEL_B3TREE_METHOD_H

#include "am/pools/method.h"

extern const Method b3tree_method;

#endif
