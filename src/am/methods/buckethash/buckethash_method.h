/*
 * The access method buckethash, a hash index on one integer-like column that also serves ranges.
 * _PG_init() registers it.
 */
#ifndef PMACCEL_BUCKETHASH_METHOD_H
#define PMACCEL_BUCKETHASH_METHOD_H

#include "am/pools/method.h"

extern const Method buckethash_method;

#endif
