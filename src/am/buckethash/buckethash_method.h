/*
 * The access method buckethash.  Its entries are those of a b3tree index on one column of a word
 * kind, so it takes its keys, conditions and ranges from that method.
 */
#ifndef PMACCEL_BUCKETHASH_METHOD_H
#define PMACCEL_BUCKETHASH_METHOD_H

#include "am/method.h"

extern const Method buckethash_method;

#endif
