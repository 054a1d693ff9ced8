/*
 * The hash table in front of a Store's tree.  store_add() passes staged rows through it.
 *
 * The table indexes the records of the tree's root, so a row whose key is there already is merged
 * into that record.  If the groups fit the root, the tree never grows, and this is all the work.
 * Otherwise the root is emptied as usual, and the table starts afresh.  It needs no memory of its
 * own, since it lives where the root will be sorted.  When it finds too few rows to pay for itself,
 * the rows go straight to the root for a while.
 */
#include "postgres.h"

#include "agg/fast/store.h"

/* A slot holds a record's number, and above it a part of the hash that is never zero. */
#define RECORD_BITS 16
#define RECORD_MASK ((1U << RECORD_BITS) - 1)
#define TAG_SHIFT 24

/* A table for a root of up to so many records fits the cache even if it is a quarter full. */
#define ROOMY_RECORDS 16384

/* The table pays if it finds one row in so many.  The tree spends more on records with bodies. */
#define PAYING_SHARE 3
#define PAYING_SHARE_WITH_BODIES 6
/* Then the table is used for one root in 32, to see whether that has changed. */
#define PAUSE 31

static inline uint32
tag_of(uint64 hash)
{
	return ((uint32) (hash >> TAG_SHIFT) | 1) << RECORD_BITS;
}

static inline uint32
home_of(const Front *front, uint64 hash)
{
	return (uint32) ((hash >> 32) * front->size >> 32);
}

static inline uint32
slot_after(const Front *front, uint32 slot)
{
	return slot + 1 == front->size ? 0 : slot + 1;
}

static void
build_table(Store *store)
{
	Front *front = &store->front;
	const uint64 *hashes = cbt_column(store->batch, CBT_HASH_COLUMN);
	uint32 capacity;

	front->slots = cbt_idle_space(store->tree, &capacity);
	front->size = capacity * (capacity <= ROOMY_RECORDS ? 4 : 2);
	memset(front->slots, 0, front->size * sizeof(uint32));
	for (uint32 record = 0; record < store->batch->count; record++)
	{
		uint32 slot = home_of(front, hashes[record]);

		while (front->slots[slot] != 0)
			slot = slot_after(front, slot);
		front->slots[slot] = tag_of(hashes[record]) | record;
	}
}

void
front_forget(Store *store, bool was_emptied)
{
	int share = store->shape.usual_body > 1 ? PAYING_SHARE_WITH_BODIES : PAYING_SHARE;

	store->front.slots = NULL;
	for (int i = 0; i < store->front.lane_count && was_emptied; i++)
	{
		Lane *lane = &store->front.lanes[i];

		*lane = (Lane){.pause = lane->pause > 0                      ? lane->pause - 1
								: lane->found * share < lane->sought ? PAUSE
																	 : 0};
	}
}

/* Whether a row's value is sure to be a stored one.  Their varlena headers may differ. */
static inline bool
has_same_bytes(const Field *field, const char *value, const char *stored, size_t size)
{
	size_t header;

	if (field->length != -1)
		return field->length > 0 && same_bytes(value, stored, size);
	if (likely(VARATT_IS_1B(value) && !VARATT_IS_1B_E(value)))
		return *value == *stored && same_bytes(value, stored, size);
	if (!is_plain_varlena(value) || !is_plain_varlena(stored))
		return false;
	header = VARATT_IS_1B(stored) ? VARHDRSZ_SHORT : VARHDRSZ;
	return VARSIZE_ANY_EXHDR(value) == size - header &&
		   same_bytes(VARDATA_ANY(value), stored + header, size - header);
}

/* Compares a staged row with a record that has its hash, by their operators if need be. */
static bool
has_same_key(Store *store, int row, uint32 record)
{
	const CbtBatch *batch = store->batch;
	const char *stored = store->layout.has_bodies ? cbt_body(batch, record) : "";

	for (int i = 0; i < store->keys.count; i++)
	{
		const Field *field = &store->layout.fields[i];
		Key *key = &store->keys.items[i];
		Datum value = store->fields[i]->values[row];
		Datum other = PointerGetDatum(stored);
		bool is_same;

		if (store->fields[i]->nulls[row] != flag_is_set(batch, record, field->null))
			return false;
		if (store->fields[i]->nulls[row])
			continue;
		if (field->by_value)
		{
			other = cbt_column(batch, field->column)[record];
			is_same = other == cbt_column(&store->staged, field->column)[row];
		}
		else
		{
			size_t size = stored_size(field, stored);

			is_same = has_same_bytes(field, DatumGetPointer(value), stored, size);
			stored += size;
		}
		if (!is_same && (key->kind == KEY_BITS ||
						 !key_operator_says_equal(key, field, value, other, store->scratch)))
			return false;
	}
	return true;
}

/*
 * The next three functions find most rows in short loops, whose loads from the table and the batch
 * can overlap.  They give each row a record, and a word in "doubts" that is not zero unless the
 * record is sure to have the row's key.
 */
static void
find_candidates(const Store *store, int first, int count, uint16 *records, uint64 *doubts)
{
	const Front front = store->front;
	const uint64 *hashes = cbt_column(&store->staged, CBT_HASH_COLUMN) + first;

	for (int i = 0; i < count && front.size > ROOMY_RECORDS; i++)
		__builtin_prefetch(&front.slots[home_of(&front, hashes[i])]);
	for (int i = 0; i < count; i++)
	{
		uint32 slot = home_of(&front, hashes[i]);
		uint32 tag = tag_of(hashes[i]);
		uint32 entry = front.slots[slot];

		/* One branch for both conditions, since each by itself may be unpredictable. */
		while (unlikely((uint64) entry * ((entry & ~RECORD_MASK) ^ tag) != 0))
		{
			slot = slot_after(&front, slot);
			entry = front.slots[slot];
		}
		records[i] = (uint16) entry;
		doubts[i] = entry == 0;
	}
}

static void
compare_words(const Store *store, int first, int count, const uint16 *records, uint64 *doubts)
{
	/* The hash says nothing more than the other words and the bodies, unless it is the key. */
	for (int column = store->keys.in_hash ? 0 : 1; column <= store->layout.words; column++)
	{
		const uint64 *rows = cbt_column(&store->staged, column) + first;
		const uint64 *words = cbt_column(store->batch, column);
		uint64 mask = store->key_masks[column];

		if (mask == 0 || (store->host.same_key == NULL && column != CBT_HASH_COLUMN))
			continue;
		for (int i = 0; i < count; i++)
			doubts[i] |= (rows[i] ^ words[records[i]]) & mask;
	}
}

static void
compare_bodies(const Store *store, int first, int count, const uint16 *records, uint64 *doubts)
{
	const char *cursors[VECTOR_ROWS];
	bool has_cursors = false;

	for (int number = 0; number < store->keys.count; number++)
	{
		const Field field = store->layout.fields[number];
		const Vector *vector = store->fields[number];

		if (field.by_value || vector == &null_vector)
			continue;
		for (int i = 0; i < count && !has_cursors; i++)
			__builtin_prefetch(cursors[i] = cbt_body(store->batch, records[i]));
		has_cursors = true;
		for (int i = 0; i < count; i++)
		{
			size_t size;

			if (doubts[i] != 0 || vector->nulls[first + i])
				continue;
			size = stored_size(&field, cursors[i]);
			doubts[i] = !has_same_bytes(&field, DatumGetPointer(vector->values[first + i]),
										cursors[i], size);
			cursors[i] += size;
		}
	}
}

/* Returns the slot of the row's key, or the empty one where it belongs. */
static inline uint32 *
find_slot(Store *store, int row)
{
	const Front *front = &store->front;
	const uint64 *hashes = cbt_column(store->batch, CBT_HASH_COLUMN);
	uint64 hash = cbt_column(&store->staged, CBT_HASH_COLUMN)[row];

	for (uint32 slot = home_of(front, hash);; slot = slot_after(front, slot))
	{
		uint32 entry = front->slots[slot];

		if (entry == 0 ||
			((entry & ~RECORD_MASK) == tag_of(hash) && hashes[entry & RECORD_MASK] == hash &&
			 has_same_key(store, row, entry & RECORD_MASK)))
			return &front->slots[slot];
	}
}

int
front_add(Store *store, Lane *lane, int first, int count)
{
	const uint64 *hashes = cbt_column(&store->staged, CBT_HASH_COLUMN) + first;
	uint16 records[VECTOR_ROWS];
	uint64 doubts[VECTOR_ROWS];
	CbtPair pairs[VECTOR_ROWS];
	uint32 found = 0;
	int done = 0;
	size_t body_room;

	/* Merging may have filled the batch with longer bodies, though no key was new. */
	if (cbt_room(store->tree, &body_room) == 0 && (body_room == 0 || store->batch->count == 0))
		return 0;
	if (store->front.slots == NULL)
		build_table(store);
	find_candidates(store, first, count, records, doubts);
	if (store->batch->count > 0)
	{
		compare_words(store, first, count, records, doubts);
		compare_bodies(store, first, count, records, doubts);
	}
	for (; done < count; done++)
	{
		uint32 *slot;

		if (likely(doubts[done] == 0))
		{
			pairs[found++] = (CbtPair){.into = records[done], .from = first + done};
			continue;
		}
		slot = find_slot(store, first + done);
		if (*slot != 0)
			pairs[found++] = (CbtPair){.into = (uint16) *slot, .from = first + done};
		else if (store_append(store, first + done, 1) > 0)
			*slot = tag_of(hashes[done]) | (store->batch->count - 1);
		else
			break;
	}
	store_merge(store, true, pairs, found);
	lane->sought += done;
	lane->found += found;
	return done;
}
