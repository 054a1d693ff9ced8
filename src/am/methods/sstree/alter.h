/*
 * Watches ALTER INDEX on sstree indexes, through ProcessUtility_hook.  sstree's init() installs it.
 */
#ifndef PMACCEL_SSTREE_ALTER_H
#define PMACCEL_SSTREE_ALTER_H

/* Makes ALTER INDEX rebuild an sstree index whose "dimensions" it changes. */
extern void alter_init(void);

#endif
