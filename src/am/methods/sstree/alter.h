/*
 * ALTER INDEX on an sstree.
 */
#ifndef PMACCEL_SSTREE_ALTER_H
#define PMACCEL_SSTREE_ALTER_H

/* Makes ALTER INDEX rebuild an sstree index whose "dimensions" it changes. */
extern void alter_init(void);

#endif
