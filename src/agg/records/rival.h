/*
 * Describes the displaced Sort or HashAggregate to a tree, which writes no file for as long as that
 * would write none (see CbtRival).  Both groupers call this as they are set up.
 */
#ifndef PMACCEL_AGG_RIVAL_H
#define PMACCEL_AGG_RIVAL_H

#include "agg/records/keys.h"
#include "agg/records/stage.h"

/* A Sort of rows that hold the layout's fields. */
extern CbtRival rival_sort(CustomScan *plan, const Layout *layout, const Keys *keys);

/* For records that are merged: a hash table or a sort, whichever would spill later. */
extern CbtRival rival_of_groups(CustomScan *plan, const Layout *layout, const Keys *keys);

#endif
