/*
 * Ties an operator family of b3tree to the btree family that it copies.  PostgreSQL calls this
 * through amadjustmembers, in CREATE OPERATOR CLASS and ALTER OPERATOR FAMILY.
 */
#ifndef PMACCEL_B3TREE_TWINS_H
#define PMACCEL_B3TREE_TWINS_H

#include "nodes/pg_list.h"

/* For amadjustmembers: makes a family depend on the btree family of its name, if there is one. */
extern void b3tree_follow_original(Oid family, Oid class, List *operators, List *functions);

#endif
