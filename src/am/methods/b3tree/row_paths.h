/*
 * Makes row comparisons conditions of b3tree scans.
 */
#ifndef PMACCEL_B3TREE_ROW_PATHS_H
#define PMACCEL_B3TREE_ROW_PATHS_H

/* Installs the planner's hook. */
extern void b3tree_row_paths_init(void);

#endif
