/*
 * The access method cceh.
 */
#ifndef PMACCEL_CCEH_METHOD_H
#define PMACCEL_CCEH_METHOD_H

#include "am/pools/method.h"

extern const Method cceh_method;

#endif
