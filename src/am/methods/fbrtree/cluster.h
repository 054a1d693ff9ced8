/*
 * The rows of an fbrtree index in the order of its leaves, which scan.c returns to CLUSTER.  A
 * cursor would give the same rows, but in an order that does not put neighbours on the same heap
 * page.
 */
#ifndef PMACCEL_FBRTREE_CLUSTER_H
#define PMACCEL_FBRTREE_CLUSTER_H

#include "am/methods/fbrtree/types.h"

typedef struct ClusterRows ClusterRows;

/* Reads all matches of the query into a temporary file. */
extern ClusterRows *cluster_rows_begin(Relation index, const FbrQuery *query);

/* Returns false at the end. */
extern bool cluster_rows_next(ClusterRows *rows, RowId *row);

extern void cluster_rows_end(ClusterRows *rows);

#endif
