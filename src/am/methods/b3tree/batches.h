/*
 * The state of a b3tree scan, and how it reads its batches.  scan.c calls this.
 *
 * A batch is a stretch of consecutive entries from one range; see ordered/ranges.h.  The scan
 * remembers a copy of one entry, and descends the tree again from that for the next batch.  Where
 * ranges lie so close together that descents would cost more than the entries between them, a batch
 * is *wide*: it runs across ranges, and each of its entries is tested.
 */
#ifndef PMACCEL_B3TREE_BATCHES_H
#define PMACCEL_B3TREE_BATCHES_H

#include "am/methods/list_lookup.h"
#include "am/methods/ordered/key_locks.h"

/* Most scans end within a first, small batch. */
#define FIRST_BATCH 32
#define MAX_BODY B3_MAX_BODY(B3_MAX_PAGE_SIZE)

typedef enum PositionKind
{
	POSITION_START, /* before the first or after the last range, by the scan's direction */
	POSITION_AT,    /* the key is the next entry, which lay beyond the last range */
	POSITION_AFTER,
	POSITION_END
} PositionKind;

/* Where a scan goes on. */
typedef struct Position
{
	PositionKind kind;
	B3Key key; /* its body, if not NULL, stands for the copy below */
	uint64 body[MAX_BODY / sizeof(uint64)];
} Position;

/* Decides between wide batches and exact ones. */
typedef struct Pacing
{
	uint32 width; /* of the next batch, or zero if that keeps to its range */
	uint32 ranges_until_trial;
	uint32 ranges_between_trials;
} Pacing;

typedef struct B3Scan
{
	ScanDriver driver;
	const KeyLayout *layout;
	MemoryContext key_memory;  /* lasts until the next rescan */
	MemoryContext test_memory; /* for one batch; made when first needed */
	Conditions conditions;
	Ranges ranges;
	Pacing pacing;
	ListPace list_pace;
	bool locks_batches; /* under SERIALIZABLE, unless all ranges were locked at the start */
	Cover locked;

	B3Batch batch;
	bool batch_is_wide;
	B3Key *later_keys; /* made when first needed */
	B3Key first_keys[FIRST_BATCH];
	TupleRoom tuple;

	struct Mark *mark; /* made when first needed */
	Position next;
} B3Scan;

static inline void
position_set(Position *position, PositionKind kind, const B3Key *key)
{
	position->kind = kind;
	position->key = b3_key_copy(key, position->body);
}

/* In shared memory, the address of the body differs between processes. */
static inline B3Key
position_key(const Position *position)
{
	return (B3Key){position->key.prefix, position->key.tail,
				   position->key.body != NULL ? position->body : NULL};
}

#define RANGES_BEFORE_FIRST_TRIAL 4

static inline void
batches_restart(B3Scan *state)
{
	state->batch.keys = state->first_keys;
	state->batch.limit = FIRST_BATCH;
	state->pacing = (Pacing){0, RANGES_BEFORE_FIRST_TRIAL, RANGES_BEFORE_FIRST_TRIAL};
	state->list_pace = FIRST_LIST_PACE;
}

/*
 * Reads a batch, which may be empty, and moves the position past it.  The caller holds the epoch,
 * and the lock on the position if that is shared.
 */
extern PoolStatus batches_read(IndexScanDesc scan, B3Scan *state, Position *next);

/* For batches_read(), in a forward scan.  The batch must have room for LIST_LOOKUP_ENTRIES. */
extern PoolStatus lists_read(IndexScanDesc scan, B3Scan *state, const Condition *list,
							 Position *next, bool *has_read);

/* Then this drops the entries that do not match.  It needs the epoch, but not the lock. */
extern void batches_filter(IndexScanDesc scan, B3Scan *state);

#endif
