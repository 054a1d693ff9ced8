/*
 * The access method buckethash.
 */
#ifndef PMACCEL_BUCKETHASH_METHOD_H
#define PMACCEL_BUCKETHASH_METHOD_H

#include "am/pools/method.h"

extern const Method buckethash_method;

#endif
