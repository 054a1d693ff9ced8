/*
 * Turns vectors into staged records, and appends those to the tree's batch.  The fast grouper calls
 * store_add(), and front.c calls store_append() for each row whose key is new.
 *
 * Only the words of a record are staged.  A value that is passed by reference stays where its
 * vector points, until the row gets a record of its own.
 */
#include "postgres.h"

#include "agg/fast/store.h"

void
store_start_states(Store *store, int count)
{
	MemoryContext outer = MemoryContextSwitchTo(store->staged_values);

	reset_if_used(store->staged_values);
	for (int i = 0; i < store->state_count; i++)
		state_start(&store->states[i], &store->staged, store->fields, count);
	MemoryContextSwitchTo(outer);
}

static inline bool
has_nulls(const Vector *vector, int count)
{
	return memchr(vector->nulls, true, count) != NULL;
}

static void
flip_where_null(Store *store, Flag flag, const Vector *vector, int count)
{
	uint64 *flags = cbt_column(&store->staged, flag.column);

	if (flag.mask == 0 || vector == &null_vector || !has_nulls(vector, count))
		return;
	for (int i = 0; i < count; i++)
		flags[i] ^= flag.mask & -(uint64) vector->nulls[i];
}

/* Returns a word of flags as it is in a row that has a value wherever any row may have one. */
static uint64
usual_flags(const Store *store, int column)
{
	uint64 flags = store->seen_masks[column];

	for (int i = 0; i < store->layout.field_count; i++)
		if (store->fields[i] == &null_vector && store->layout.fields[i].null.column == column)
			flags |= store->layout.fields[i].null.mask;
	for (int i = 0; i < store->state_count; i++)
		if (store->states[i].input == &null_vector && store->states[i].seen.column == column)
			flags &= ~store->states[i].seen.mask;
	return flags;
}

static void
stage_flags(Store *store, int count)
{
	ListCell *cell;

	foreach(cell, store->layout.flag_columns)
	{
		uint64 *flags = cbt_column(&store->staged, lfirst_int(cell));
		uint64 usual = usual_flags(store, lfirst_int(cell));

		for (int i = 0; i < count; i++)
			flags[i] = usual;
	}
	for (int i = 0; i < store->layout.field_count; i++)
		flip_where_null(store, store->layout.fields[i].null, store->fields[i], count);
	for (int i = 0; i < store->state_count; i++)
		flip_where_null(store, store->states[i].seen, store->states[i].input, count);
}

static void
stage_columns(Store *store, int count)
{
	keys_hash_vectors(&store->keys, store->fields, count,
					  cbt_column(&store->staged, CBT_HASH_COLUMN), store->scratch);
	if (store->keys.in_hash && has_nulls(store->fields[0], count))
		store_expect_null_key(store);
	for (int number = store->keys.in_hash ? 1 : 0; number < store->column_count; number++)
	{
		const Field *field = &store->layout.fields[number];
		const Vector *vector = store->fields[number];
		uint64 *words = cbt_column(&store->staged, field->column);
		int length = field->length;

		if (field->by_value)
			for (int i = 0; i < count; i++)
				words[i] =
					sign_extended(vector->values[i], length) & ((int64) vector->nulls[i] - 1);
	}
}

/* A vector holds only flat values, so prepare_value() leaves them as they are. */
static inline size_t
body_size(const Store *store, int row)
{
	size_t size = 0;

	for (int i = 0; i < store->layout.field_count; i++)
	{
		Datum value = store->fields[i]->values[row];

		if (!store->layout.fields[i].by_value && !store->fields[i]->nulls[row])
			size += prepare_value(&store->layout.fields[i], &value);
	}
	return size;
}

/*
 * The usual body is one short text, which has the form that a body wants.  This takes such rows for
 * as long as they come, and returns how many; see append_bodies().
 */
static int
append_short_bodies(Store *store, int first, int count, size_t room)
{
	const Vector *vector = store->fields[store->only_varlena];
	uint32 sizes[VECTOR_ROWS];
	size_t total = 0;
	int taken = 0;
	char *out;

	for (; taken < count && total < room; taken++)
	{
		const char *value = DatumGetPointer(vector->values[first + taken]);

		if (vector->nulls[first + taken])
			sizes[taken] = 0;
		else if (VARATT_IS_1B(value) && !VARATT_IS_1B_E(value))
			sizes[taken] = VARSIZE_1B(value);
		else
			break;
		total += sizes[taken];
	}
	if (taken == 0)
		return 0;
	out = cbt_set_bodies(store->tree, store->batch->count, taken, sizes);
	for (int i = 0; i < taken && total > 0; out += sizes[i++])
		if (sizes[i] > 0)
			memcpy(out, DatumGetPointer(vector->values[first + i]), sizes[i]);
	return taken;
}

/* Gives new records their bodies.  Returns how many rows it took, which is at least one. */
static int
append_bodies(Store *store, int first, int count, size_t room)
{
	const Layout *layout = &store->layout;
	uint32 sizes[VECTOR_ROWS];
	size_t total = 0;
	int taken = 0;
	char *out;

	if (store->only_varlena >= 0 && (taken = append_short_bodies(store, first, count, room)) > 0)
		return taken;
	do
	{
		size_t size = body_size(store, first + taken);

		if (unlikely(size > MaxAllocSize))
			check_body_size(size);
		sizes[taken] = (uint32) size;
		total += size;
	} while (++taken < count && total < room);
	out = cbt_set_bodies(store->tree, store->batch->count, taken, sizes);
	for (int row = first; row < first + taken && total > 0; row++)
		for (int i = 0; i < layout->field_count; i++)
			if (!layout->fields[i].by_value && !store->fields[i]->nulls[row])
				out = write_value(&layout->fields[i], out, store->fields[i]->values[row]);
	return taken;
}

int
store_append(Store *store, int first, int count)
{
	CbtBatch *batch = store->batch;
	size_t body_room;
	int room = (int) cbt_room(store->tree, &body_room);
	int taken = Min(count, room);

	if (taken == 0)
		return 0;
	if (store->layout.has_bodies)
		taken = append_bodies(store, first, taken, body_room);
	for (int column = 0; column <= store->layout.words; column++)
	{
		uint64 *into = cbt_column(batch, column) + batch->count;
		const uint64 *from = cbt_column(&store->staged, column) + first;

		if (taken == 1)
			*into = *from;
		else
			memcpy(into, from, taken * sizeof(uint64));
	}
	batch->count += taken;
	return taken;
}

void
store_add(Store *store, int lane_number, int count)
{
	Lane *lane = &store->front.lanes[lane_number];

	stage_flags(store, count);
	stage_columns(store, count);
	for (int done = 0; done < count;)
	{
		int taken = store->merges && lane->pause == 0 ? front_add(store, lane, done, count - done)
													  : store_append(store, done, count - done);

		if (taken == 0)
			front_forget(store, cbt_make_room(store->tree));
		done += taken;
	}
}
