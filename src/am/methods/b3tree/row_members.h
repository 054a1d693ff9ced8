/*
 * Gets row comparisons past the executors before version 18, which make scan keys of them only for
 * btree.
 */
#ifndef PMACCEL_B3TREE_ROW_MEMBERS_H
#define PMACCEL_B3TREE_ROW_MEMBERS_H

/* Installs the hooks, where they are needed. */
extern void b3tree_row_members_init(void);

#endif
