/*
 * The fast grouper, which runs a CBT Aggregate whose aggregates all have a fast path.  node.c is
 * its only user.
 *
 * A Feed gives the rows as vectors, and they are added to the Store of groups once for each
 * grouping set.  The argument of a DISTINCT aggregate or a percentile goes to a Side instead, whose
 * records are the group's columns and that value.  When the rows have ended, each Side is read, and
 * passes to the Store of groups its distinct values or its percentiles.
 */
#ifndef PMACCEL_AGG_FAST_H
#define PMACCEL_AGG_FAST_H

#include "access/parallel.h"

#include "agg/fast/exchange.h"
#include "agg/feed/feed.h"

/* A state that a Side gives its input. */
typedef struct Reader
{
	State *state;
	Vector *input; /* for a percentile, or for distinct values as decimals; otherwise NULL */
	double fraction;
	bool is_continuous;
} Reader;

typedef struct Side
{
	Store store; /* its fields are the group's keys, the value, and the group's other columns */
	Exchange exchange;
	const Vector *values;
	Oid comparison; /* the equality operator under DISTINCT, and the order for percentiles */
	Oid collation;
	Ordering ordering; /* for percentiles */
	List *readers;
	uint64 selection_disk; /* the largest file that the values of one group took */
} Side;

typedef struct FastResult
{
	const State *state;
	Statistic statistic;
	int output;    /* its column of the scan tuple */
	Vector *words; /* of the gathered groups, if the state is its own result; otherwise NULL */
} FastResult;

/* The part of a parallel plan's shared memory that belongs to the grouper; see shared.c. */
typedef struct SharedGrouper SharedGrouper;

typedef struct FastGrouper
{
	CustomScanState *node;
	Feed *feed;

	/*
	 * A group's columns are its keys, and then any others that the output takes from its first row.
	 * If there are several grouping sets, the set's number comes first, as one more key.
	 */
	int key_count;
	int column_count;
	const Vector **columns;
	int *outputs; /* for each, its column of the scan tuple, or -1 */
	List *sets;   /* for each grouping set, a list of the numbers of its keys in the plan */
	Vector *set_numbers;

	Store groups;
	Exchange exchange;
	const Vector **inputs; /* for each state; null_vector if a Side gives it */
	bool needs_rows;       /* the Sides alone would not give the Store of groups all it needs */
	List *sides;
	uint64 sorted_rows; /* past so many, the displaced plan has written a file; zero if unknown */
	Usage side_usage;   /* of the Sides that have been read and freed */

	int result_count;
	FastResult *results;
	List *groupings; /* see PRIVATE_GROUPINGS */

	/* The groups that have been read, and how many of them are yet to be returned. */
	CbtGroup series;
	Vector *gathered;
	const uint32 *gathered_records;
	int gathered_count;
	int returned_count;
	MemoryContext gathered_values;

	SharedGrouper *shared;               /* NULL unless other processes may share the work */
	const ParallelContext *first_launch; /* set in the leader, until the Gather is rescanned */
} FastGrouper;

/* setup.c */
extern FastGrouper *fast_create(CustomScanState *node);

/* input.c */

/* Reads all of the child's rows, or in STAGE_SHARED as many as fall to this process. */
extern void fast_fill(FastGrouper *fast);

/* Frees the groups, so that fast_fill() can start again. */
extern void fast_reset(FastGrouper *fast);

extern void fast_read_child(FastGrouper *fast);

/* sides.c.  Reads the Side's Store to its end, into the Store of groups. */
extern void side_drain(FastGrouper *fast, Side *side);

/* Counts what the Side has taken, and frees it. */
extern void side_finish(FastGrouper *fast, Side *side);

/* output.c */

/* Fills in the next scan tuple.  Its values point into the groups, or into the current context. */
extern bool fast_next(FastGrouper *fast, TupleTableSlot *slot);

/* Makes fast_next() start again, after cbt_keep_groups().  If this fails, call fast_reset(). */
extern bool fast_rewind(FastGrouper *fast);

extern Usage fast_usage(const FastGrouper *fast);

/* shared.c.  The first four are the steps of a parallel plan's start, and of its rescan. */
extern size_t fast_shared_size(const FastGrouper *fast, int workers);
extern void fast_create_shared(FastGrouper *fast, void *memory, ParallelContext *parallel);
extern void fast_attach_shared(FastGrouper *fast, void *memory);
extern void fast_restart_shared(FastGrouper *fast, bool has_same_input);
extern void fast_leave_shared(FastGrouper *fast);

/* The two after this are called only if it is true. */
extern bool fast_shares_work(const FastGrouper *fast);

extern void fast_fill_shared(FastGrouper *fast);

/* Loads another range of the groups of all processes, or returns false. */
extern bool fast_import_groups(FastGrouper *fast);

/* Whether the first key is the number of a grouping set. */
static inline bool
fast_numbers_sets(const FastGrouper *fast)
{
	return list_length(fast->sets) > 1;
}

/* Returns the field in which a Side has one of the group's columns. */
static inline int
side_field(const FastGrouper *fast, int column)
{
	return column < fast->key_count ? column : column + 1;
}

#endif
