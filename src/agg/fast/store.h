/*
 * A Store is a tree of records that are made from vectors.  The fast grouper has one for the groups
 * and their states, and one for the values of each DISTINCT aggregate or percentile.
 *
 * Rows are first staged as records, beside the tree.  If the Store merges, a hash table then looks
 * each up among the records of the tree's root, and only a new key is appended there (front.c).
 */
#ifndef PMACCEL_AGG_STORE_H
#define PMACCEL_AGG_STORE_H

#include "agg/records/keys.h"
#include "agg/records/storage.h"
#include "agg/states/state.h"

/* How the table is doing for the rows of one grouping set, since the root was last emptied. */
typedef struct Lane
{
	uint64 sought;
	uint64 found;
	int pause; /* until the root has been emptied so many times, the rows go past the table */
} Lane;

typedef struct Front
{
	uint32 *slots; /* borrowed from the tree; NULL if the table must be made anew */
	uint32 size;
	int lane_count;
	Lane *lanes;
} Front;

typedef struct Store
{
	Storage storage; /* must be first: CbtHost.context points to both structs */
	CbtHost host;
	CbtShape shape;
	Cbt *tree; /* NULL until store_begin() */
	CbtBatch *batch;

	/* The fields are the keys, then other columns, and from column_count on those of states. */
	Layout layout;
	Keys keys;
	int column_count;
	int state_count;
	State *states;
	int only_varlena;   /* the field, if it is all that a body holds; otherwise -1 */
	bool merges;        /* otherwise each row stays a record of its own */
	uint64 *seen_masks; /* for each flag column, the State.seen flags in it */
	uint64 *key_masks;  /* for each column, the bits that belong to the keys */

	const Vector **fields; /* the caller sets those of the columns before store_add() */
	CbtBatch staged;
	Front front;
	MemoryContext staged_values;
	MemoryContext scratch;
} Store;

/* store.c */

/* Call once the keys, the columns and the states have been added to the layout. */
extern void store_init(Store *store, bool merges, int lane_count, CbtShape shape);

extern void store_begin(Store *store);

/* Frees the records, so that store_begin() can start again. */
extern void store_reset(Store *store);

/* Lets equal hashes prove nothing, once a null shares its hash with a key that is "in_hash". */
extern void store_expect_null_key(Store *store);

/* Merges the later record of each pair, which is either staged or in the batch, into the earlier.
 */
extern void store_merge(Store *store, bool is_staged, const CbtPair *pairs, uint32 count);

/* Like cbt_read(), but a Store that merges always gives a series of whole groups. */
extern bool store_read(Store *store, CbtGroup *group);

/* Copies the columns of some records to vectors.  They point into the batch or the context. */
extern void store_gather(const Store *store, const uint32 *records, int count, Vector *columns);

/* staging.c */

/* Makes the states of so many rows from their inputs.  They may then be added several times. */
extern void store_start_states(Store *store, int count);

extern void store_add(Store *store, int lane, int count);

/* Appends staged rows to the batch, from "first" on.  Returns how many there was room for. */
extern int store_append(Store *store, int first, int count);

/* front.c */

/* Adds staged rows through the table, and returns how many there was room for. */
extern int front_add(Store *store, Lane *lane, int first, int count);

/* Call after cbt_make_room(), which takes the table's memory back. */
extern void front_forget(Store *store, bool was_emptied);

#endif
