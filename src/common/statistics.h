/*
 * What ANALYZE has learnt, for the cost models of the indexes.
 */
#ifndef PMACCEL_STATISTICS_H
#define PMACCEL_STATISTICS_H

#include "nodes/pathnodes.h"

/*
 * How closely the table's rows follow the index's first column, from -1 to 1.  Zero if that was not
 * measured by the operator "less"; InvalidOid takes any operator.
 */
extern double first_column_correlation(PlannerInfo *root, const IndexOptInfo *index, Oid less);

#endif
