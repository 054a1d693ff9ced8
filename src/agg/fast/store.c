/*
 * Sets up a Store, gives its tree the callbacks that compare and merge records, and reads the
 * records back.  The fast grouper calls this, and so does the tree.
 */
#include "postgres.h"

#include "agg/fast/store.h"

/* Keeps the columns of the staged rows from sharing their sets of the cache. */
#define STAGED_STRIDE (VECTOR_ROWS + 8)

StaticAssertDecl(offsetof(Store, storage) == 0, "CbtHost.context points to both");

static bool
same_key(void *context, uint32_t a, uint32_t b)
{
	Store *store = context;

	return keys_equal(&store->keys, &store->layout, store->batch, a, b, store->scratch);
}

static void
merge_in_batch(void *context, const CbtPair *pairs, uint32_t count)
{
	store_merge(context, false, pairs, count);
}

void
store_merge(Store *store, bool is_staged, const CbtPair *pairs, uint32 count)
{
	Merge merge = {.layout = &store->layout,
				   .tree = store->tree,
				   .into = store->batch,
				   .from = is_staged ? &store->staged : store->batch,
				   .staged_fields = is_staged ? store->fields : NULL,
				   .pairs = pairs,
				   .count = count,
				   .scratch = store->scratch};
	ListCell *cell;

	foreach(cell, store->layout.flag_columns)
	{
		uint64 *into = cbt_column(merge.into, lfirst_int(cell));
		const uint64 *from = cbt_column(merge.from, lfirst_int(cell));
		uint64 mask = store->seen_masks[lfirst_int(cell)];

		for (uint32 i = 0; i < count && mask != 0; i++)
			into[pairs[i].into] |= from[pairs[i].from] & mask;
	}
	for (const State *state = store->states; state < store->states + store->state_count; state++)
		if (!is_staged || state->input != &null_vector)
			state_merge(state, &merge);
}

static void
set_up_masks(Store *store)
{
	size_t size = (store->layout.words + 1) * sizeof(uint64);

	store->seen_masks = palloc0(size);
	for (int i = 0; i < store->state_count; i++)
		store->seen_masks[store->states[i].seen.column] |= store->states[i].seen.mask;
	store->key_masks = palloc0(size);
	store->key_masks[CBT_HASH_COLUMN] = PG_UINT64_MAX;
	for (int i = 0; i < store->keys.count; i++)
	{
		const Field *field = &store->layout.fields[i];

		store->key_masks[field->null.column] |= field->null.mask;
		if (field->by_value)
			store->key_masks[field->column] = PG_UINT64_MAX;
	}
}

static int
find_only_varlena(const Layout *layout)
{
	int found = -1;

	for (int i = 0; i < layout->field_count; i++)
	{
		if (layout->fields[i].by_value)
			continue;
		if (found >= 0 || layout->fields[i].length != -1)
			return -1;
		found = i;
	}
	return found;
}

void
store_init(Store *store, bool merges, int lane_count, CbtShape shape)
{
	const Layout *layout = &store->layout;

	store->merges = merges;
	store->shape = shape;
	store->shape.words = layout->words;
	store->shape.usual_body = layout->has_bodies ? Max(shape.usual_body, 1) : 0;
	store->only_varlena = find_only_varlena(layout);
	set_up_masks(store);
	store->fields = palloc0(layout->field_count * sizeof(Vector *));
	store->staged.stride = STAGED_STRIDE;
	store->staged.columns = palloc((layout->words + 1) * STAGED_STRIDE * sizeof(uint64));
	store->front.lane_count = lane_count;
	store->front.lanes = palloc(lane_count * sizeof(Lane));
	store->staged_values =
		AllocSetContextCreate(CurrentMemoryContext, "CBT staged values", ALLOCSET_SMALL_SIZES);
	store->scratch =
		AllocSetContextCreate(CurrentMemoryContext, "CBT keys", ALLOCSET_DEFAULT_SIZES);
	storage_init(&store->storage, &store->host);
}

void
store_begin(Store *store)
{
	Assert(store->tree == NULL);
	store->host.same_key = store->keys.in_hash ? NULL : same_key;
	store->host.merge = store->merges ? merge_in_batch : NULL;
	store->tree = cbt_create(&store->shape, &store->host);
	store->batch = cbt_batch(store->tree);
	store->front.slots = NULL;
	memset(store->front.lanes, 0, store->front.lane_count * sizeof(Lane));
}

void
store_reset(Store *store)
{
	storage_reset(&store->storage);
	store->tree = NULL;
}

void
store_expect_null_key(Store *store)
{
	store->host.same_key = same_key;
}

/* Merges one part of a group that outgrew the batch into the group's first record. */
static void
merge_part(Store *store, const CbtGroup *group)
{
	CbtPair pairs[VECTOR_ROWS];

	for (uint32 done = group->begins ? 1 : 0; done < group->count;)
	{
		uint32 count = 0;

		while (count < lengthof(pairs) && done < group->count)
			pairs[count++] = (CbtPair){.into = group->leader, .from = group->records[done++]};
		store_merge(store, false, pairs, count);
	}
}

bool
store_read(Store *store, CbtGroup *group)
{
	if (!cbt_read(store->tree, group))
		return false;
	if (!store->merges || group->is_series)
		return true;
	do
		merge_part(store, group);
	while (!group->ends && cbt_read(store->tree, group));
	group->records = &group->leader;
	group->count = 1;
	return true;
}

void
store_gather(const Store *store, const uint32 *records, int count, Vector *columns)
{
	const CbtBatch *batch = store->batch;
	const char *cursors[VECTOR_ROWS];

	for (int i = 0; i < count && store->layout.has_bodies; i++)
		__builtin_prefetch(cursors[i] = cbt_body(batch, records[i]));
	for (int number = 0; number < store->column_count; number++)
	{
		const Field *field = &store->layout.fields[number];
		const uint64 *flags = cbt_column(batch, field->null.column);
		const uint64 *words = cbt_column(batch, field->column);
		uint64 mask = field->null.mask;
		Vector *vector = &columns[number];

		for (int i = 0; i < count; i++)
			vector->nulls[i] = (flags[records[i]] & mask) != 0;
		if (number == 0 && store->keys.in_hash)
			for (int i = 0; i < count; i++)
				vector->values[i] = unmix_word(words[records[i]]);
		else if (field->by_value)
			for (int i = 0; i < count; i++)
				vector->values[i] = words[records[i]];
		for (int i = 0; i < count && !field->by_value && store->layout.has_bodies; i++)
		{
			if (vector->nulls[i])
				continue;
			vector->values[i] = stored_datum(field, cursors[i]);
			cursors[i] += stored_size(field, cursors[i]);
		}
	}
}
