/*
 * Before version 18, PostgreSQL cannot run INSERT ... ON CONFLICT on a table that has a unique
 * index of another method than btree.  Its own error is an internal one, which names no index.
 */
#ifndef PMACCEL_ON_CONFLICT_H
#define PMACCEL_ON_CONFLICT_H

/* Makes such a statement fail with an error that gives the cause. */
extern void on_conflict_init(void);

#endif
