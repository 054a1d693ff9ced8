/*
 * Nearest Search, the plan node above an ordered sstree scan that has a filter or may stop early.
 * This is what path.c, which plans it, and node.c, which runs it, share.
 *
 * The planner cannot know how many rows near the query will pass a filter.  So the node has two
 * children that give the same rows.  The outer one takes them from the index, in order.  The inner
 * one, the rival, is the cheapest plan without that order, and its rows would need a sort.  The two
 * race, and rival.c sees to it that the index never takes more than a share of the rival's time.
 * rival_path.c finds the rival's path.
 */
#ifndef PMACCEL_NEAREST_H
#define PMACCEL_NEAREST_H

#include "nodes/extensible.h"

#define NEAREST_NODE_NAME "Nearest Search"

/* The items of the plan's custom_private. */
enum
{
	PRIVATE_KEYS,    /* for each ORDER BY key, an OID list of the items below */
	PRIVATE_LIMIT,   /* NIL, or the expressions of LIMIT and of OFFSET, which may be NULL */
	PRIVATE_SHARE,   /* a Float: the share of the index's entries that should pass the filter */
	PRIVATE_EARLY,   /* a Float: the greatest limit under which a scan may stop early */
	PRIVATE_COLUMNS, /* the outer child's, as a target list of Vars */
};

enum
{
	KEY_COLUMN,
	KEY_OPERATOR,
	KEY_COLLATION,
	KEY_NULLS_FIRST
};

extern const CustomScanMethods nearest_scan_methods;

/* Installs the planner hook, and defines pmaccel.knn_recall.  Called when the library is preloaded.
 */
extern void nearest_init(void);

#endif
