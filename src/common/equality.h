/*
 * Hashing that agrees with an equality operator, for the keys on which PostgreSQL's own hash
 * functions do not.  A unique b3tree index chooses a key's lock by it, and cceh stores it for
 * those keys.  CBT Aggregate leaves them to the stock plan.
 *
 * PostgreSQL can give two equal values different hashes in three ways:
 *
 * - hashname() ignores the collation, while nameeq() and btnamecmp() obey it.
 * - A range compares its bounds by the range type's own operator class, but hashes them by the
 *   default class of the subtype.
 * - An extension's type, such as citext, may pass a nondeterministic collation on when it compares
 *   two values, and not when it hashes one.
 *
 * Arrays, composite types, ranges and multiranges inherit these faults from their parts.
 */
#ifndef PMACCEL_EQUALITY_H
#define PMACCEL_EQUALITY_H

#include "fmgr.h"

/* One notion of equal values: an operator under a collation. */
typedef struct Equality
{
	Oid function; /* of the operator */
	Oid collation;
	FmgrInfo *hash; /* NULL if no hash function is known to agree */
} Equality;

/*
 * Describes an equality operator between values of "type".  The operator may be InvalidOid, and all
 * values then hash alike.  The result may point into the current memory context.
 */
extern Equality equality_describe(Oid equals, Oid type, Oid collation);

/*
 * A hash that is the same for values that the operator, or the comparison function of its btree
 * class, finds equal.  A value or a part for which no such hash is known counts as zero.  cceh
 * stores these hashes, so a change here is a change of the pool format.
 */
extern uint32 equality_hash(const Equality *equality, Datum value);

/* Can PostgreSQL's hash of this type differ between values that its "=" finds equal? */
extern bool type_hash_splits_equal_values(Oid type, Oid collation);

#endif
