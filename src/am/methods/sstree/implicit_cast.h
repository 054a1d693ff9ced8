/*
 * Keeps our operators on real[] from taking over a query on a column of pgvector's type.
 */
#ifndef PMACCEL_SSTREE_IMPLICIT_CAST_H
#define PMACCEL_SSTREE_IMPLICIT_CAST_H

/* Installs the hooks that check each statement after parse analysis. */
extern void implicit_cast_init(void);

#endif
