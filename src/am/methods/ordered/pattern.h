/*
 * The range of strings that can match a LIKE pattern, a regular expression or ^@.  The planner
 * derives such a range only for btree's own pattern classes, so for ours conditions.c does it in
 * the scan, and cost.c asks whether there is one.
 */
#ifndef PMACCEL_ORDERED_PATTERN_H
#define PMACCEL_ORDERED_PATTERN_H

#include "access/stratnum.h"

/* What every match begins with; perhaps nothing. */
extern text *pattern_prefix(StrategyNumber strategy, Datum pattern, Oid collation);

/* Shortens a prefix so that it also holds for values whose trailing spaces do not count. */
extern void pattern_unpad(text *prefix);

/* The first string, in the order of bytes, after all that begin with the prefix; or NULL. */
extern text *pattern_prefix_end(const text *prefix);

#endif
