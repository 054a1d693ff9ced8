/*
 * A structure under the power-loss simulator and the fuzzer.  To add one, put a SUBJECT in a file
 * named subject_*.c.
 */
#ifndef PMACCEL_TEST_SUBJECT_H
#define PMACCEL_TEST_SUBJECT_H

#include "support.h"

#define SUBJECT_BODY_WORDS 512
#define INSERTED_AT_ONCE 100

typedef struct Subject
{
	const char *name;
	const IndexOps *ops;
	const void *shape;

	/* Half as many are built, and then this many inserted: enough to reach every flush. */
	int rows;

	/* The same entry for the same row each time.  Its body goes in SUBJECT_BODY_WORDS words. */
	IndexEntry (*entry)(const void *shape, RowId row, uint64_t *body);

	/* These run in an epoch.  build() may reorder the entries. */
	PoolStatus (*build)(PoolIndex *index, IndexEntry *entries, size_t count);
	PoolStatus (*search)(PoolIndex *index, const IndexEntry *entry, bool *found);

	/* Its drop() leaves most entries on purpose.  The structure's own tests say which. */
	bool drops_sparingly;
} Subject;

#define MAX_SUBJECTS 32

extern const Subject *subjects[MAX_SUBJECTS];
extern int subject_count;

#define SUBJECT(id, ...)                                                                           \
	__attribute__((constructor)) static void register_##id(void)                                   \
	{                                                                                              \
		static const Subject subject = {.name = #id, __VA_ARGS__};                                 \
		subjects[subject_count++] = &subject;                                                      \
	}

/* Each of these runs one operation as the adapter would, epoch and all. */
extern PoolStatus subject_build(const Subject *subject, PoolIndex *index, RowId last_row);
extern PoolStatus subject_insert(const Subject *subject, PoolIndex *index, const IndexEntry *entry);
extern PoolStatus subject_insert_many(const Subject *subject, PoolIndex *index, RowId first_row,
									  uint32_t count);
extern PoolStatus subject_tidy(const Subject *subject, PoolIndex *index);
extern PoolStatus subject_search(const Subject *subject, PoolIndex *index, RowId row, bool *found);
extern PoolStatus subject_contains(const Subject *subject, PoolIndex *index, RowId row,
								   bool *found);

/* What comes before the verifier after a crash: recovery, and a tidy if that asks for one. */
extern PoolStatus subject_recover(const Subject *subject, PoolIndex *index);

/* Sweeps the rows up to "last_row" for which row_is_swept() holds. */
extern PoolStatus subject_sweep(const Subject *subject, PoolIndex *index, RowId last_row,
								int percent);

/* Drops those rows instead, some at a time.  The structure may keep any of them. */
extern PoolStatus subject_drop(const Subject *subject, PoolIndex *index, RowId last_row,
							   int percent);

static inline bool
row_is_swept(RowId row, int percent)
{
	return (int) (mix_word(row ^ test_seed) % 100) < percent;
}

#endif
