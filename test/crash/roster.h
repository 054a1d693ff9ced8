/*
 * Which rows a subject's pool should hold, for the tests that compare a pool with that after each
 * change.  A function that returns a string returns what went wrong, or NULL.
 */
#ifndef PMACCEL_TEST_ROSTER_H
#define PMACCEL_TEST_ROSTER_H

#include "subject.h"

#define ROSTER_ROWS 16384

typedef struct Roster
{
	const Subject *subject;
	RowId last_row;
	bool is_in[ROSTER_ROWS];
} Roster;

/* Makes a pool in the file "pool", and builds so many rows in it. */
extern void roster_build(Roster *roster, const Subject *subject, PoolIndex *index, RowId rows);

/* Inserts the next rows, with the tidies that they ask for. */
extern const char *roster_insert(Roster *roster, PoolIndex *index, int count);
extern const char *roster_sweep(Roster *roster, PoolIndex *index, int percent);

/*
 * Takes the rows from what the verifier shows.  Fails unless those are right entries of distinct
 * rows up to the last, because no digest of a log would match otherwise.
 */
extern const char *roster_adopt(Roster *roster, PoolIndex *index);

/* These compare the roster with a search and contains(), with walk(), and with verify(). */
extern const char *roster_check_row(const Roster *roster, PoolIndex *index, RowId row);
extern const char *roster_check_walk(const Roster *roster, PoolIndex *index);
extern const char *roster_check_verifier(const Roster *roster, PoolIndex *index);

/* All three, for every row. */
extern const char *roster_check(const Roster *roster, PoolIndex *index);

#define ROSTER_TRY(call)                                                                           \
	do                                                                                             \
	{                                                                                              \
		const char *fault_ = (call);                                                               \
		if (fault_ != NULL)                                                                        \
			return fault_;                                                                         \
	} while (0)

#define CHECK_ROSTER(call) roster_expect(__FILE__, __LINE__, call)

static inline void
roster_expect(const char *file, int line, const char *fault)
{
	if (fault != NULL)
		test_fail(file, line, fault);
}

/* The pool's own fault, unless the status is POOL_OK. */
static inline const char *
fault_of(const PoolIndex *index, PoolStatus status)
{
	return status == POOL_OK ? NULL : index->pool->fault;
}

#endif
