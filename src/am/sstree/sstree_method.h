/*
 * The sstree access method, as the rest of the extension sees it.
 */
#ifndef PMACCEL_SSTREE_METHOD_H
#define PMACCEL_SSTREE_METHOD_H

#include "am/method.h"

extern const Method sstree_method;

#endif
