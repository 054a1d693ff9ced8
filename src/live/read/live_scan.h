/*
 * Live View, the plan node that gives a live view's groups: their keys, and then their aggregates.
 * substitute.c plans it, and live_scan.c runs it.
 */
#ifndef PMACCEL_LIVE_SCAN_H
#define PMACCEL_LIVE_SCAN_H

#include "nodes/extensible.h"

/* The items of CustomScan.custom_private.  Its custom_exprs are the conditions on keys. */
enum
{
	PRIVATE_VIEW,    /* a list of one OID */
	PRIVATE_NEEDED,  /* the numbers of the columns that the plan reads */
	PRIVATE_LOOKS_UP /* a Boolean, for EXPLAIN */
};

extern const CustomScanMethods live_scan_methods;

/* Installs the planner's hooks. */
extern void substitute_init(void);

#endif
