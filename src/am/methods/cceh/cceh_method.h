/*
 * The access method cceh, a hash index for equality on one or more columns.  _PG_init() registers
 * it.
 */
#ifndef PMACCEL_CCEH_METHOD_H
#define PMACCEL_CCEH_METHOD_H

#include "am/pools/method.h"

extern const Method cceh_method;

#endif
