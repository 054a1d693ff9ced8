/*
 * The B³-tree: a B+-tree whose pages are binary search trees.  See README.md.
 *
 * Entries are ordered by prefix, then flag, then body (if the shape has a comparator), then row.
 * A body is a multiple of 8 bytes long, and begins with its own size as a uint16_t.  Where there
 * is a comparator, entries of equal prefix and flag either all have a body or all lack one.
 */
#ifndef PMACCEL_B3TREE_H
#define PMACCEL_B3TREE_H

#include "index/lookup.h"

/* A tree uses this root and the first live word, so it can share a pool with another structure. */
#define B3_ROOT 0

#define B3_MIN_PAGE_SIZE 1024
#define B3_MAX_PAGE_SIZE 8192

/* The largest body that suits a page: two must fit, and three must split into two pages. */
#define B3_MAX_BODY(page_size) ((page_size) / 3 & ~7)

/* Below, at or above zero as the stored body sorts before, with or after the key. */
typedef int (*B3Compare)(const void *context, const void *stored, const void *key);

/* PoolIndex.shape points at one of these. */
typedef struct B3Shape
{
	uint32_t page_size; /* a power of two */
	B3Compare compare;  /* NULL if bodies are only carried along; its context is the shape */
} B3Shape;

/* An entry in the form in which it is sorted. */
typedef struct B3Key
{
	uint64_t prefix;
	uint64_t tail; /* the flag above the row */
	const void *body;
} B3Key;

/* A place between entries: just before where the key would go. */
typedef struct B3Place
{
	B3Key key;         /* its body is whatever the comparator understands */
	B3Compare compare; /* NULL to tie with every body */
	const void *context;
} B3Place;

/* Rows for the places before and after all entries that tie with a key. */
#define B3_FIRST_ROW ((RowId) 1)
#define B3_LAST_ROW (((RowId) 1 << ROW_BITS) - 1)

#define B3_START ((B3Place){.key = {.prefix = 0, .tail = 0}})
#define B3_END ((B3Place){.key = {.prefix = UINT64_MAX, .tail = UINT64_MAX}})

static inline uint64_t
b3_tail(bool flag, RowId row)
{
	return (uint64_t) flag << ROW_BITS | row;
}

static inline RowId
b3_row(const B3Key *key)
{
	return key->tail & B3_LAST_ROW;
}

static inline bool
b3_flag(const B3Key *key)
{
	return key->tail >> ROW_BITS;
}

static inline uint32_t
b3_body_size(const void *body)
{
	return body == NULL ? 0 : *(const uint16_t *) body;
}

static inline B3Key
b3_key_of(const IndexEntry *entry)
{
	return (B3Key){entry->prefix, b3_tail(entry->flag, entry->row),
				   entry->size == 0 ? NULL : entry->body};
}

static inline IndexEntry
b3_entry_of(const B3Key *key)
{
	return (IndexEntry){b3_row(key), key->prefix, b3_flag(key), b3_body_size(key->body), key->body};
}

/* Copies a key, with its body into "room". */
static inline B3Key
b3_key_copy(const B3Key *key, void *room)
{
	return (B3Key){key->prefix, key->tail,
				   key->body == NULL ? NULL : memcpy(room, key->body, b3_body_size(key->body))};
}

static inline B3Place
b3_place_before(const B3Shape *shape, const B3Key *key)
{
	return (B3Place){*key, key->body == NULL ? NULL : shape->compare, shape};
}

static inline B3Place
b3_place_after(const B3Shape *shape, const B3Key *key)
{
	B3Place place = b3_place_before(shape, key);

	place.key.tail++;
	return place;
}

/* Below, at or above zero as a key sorts before, with or after a place, but for their tails. */
static ALWAYS_INLINE int
b3_order(const B3Key *key, const B3Place *place)
{
	if (key->prefix != place->key.prefix)
		return key->prefix < place->key.prefix ? -1 : 1;
	if (place->compare != NULL && key->body != NULL && b3_flag(key) == b3_flag(&place->key))
		return place->compare(place->context, key->body, place->key.body);
	return 0;
}

/* Does the key lie before the place?  Every search in the tree asks only this. */
static ALWAYS_INLINE bool
b3_precedes(const B3Key *key, const B3Place *place)
{
	int order = b3_order(key, place);

	return order != 0 ? order < 0 : key->tail < place->key.tail;
}

/*
 * Private copies of consecutive entries.  The caller provides the room.  Entries with the very same
 * body may share one copy of it.
 */
typedef struct B3Batch
{
	B3Key *keys;
	uint32_t limit;
	char *bodies;
	uint32_t body_room; /* enough for the largest body */
	uint32_t count;
	bool more; /* the batch filled up before the range ended */

	/* On request, a batch that ends its range also gets the next entry of the tree, if any. */
	bool wants_beyond;
	bool has_beyond;
	B3Key beyond;
} B3Batch;

/* Copies the first entries between two places, or the last ones in reverse.  Takes no lock. */
extern PoolStatus b3tree_read(const PoolIndex *index, const B3Place *lower, const B3Place *upper,
							  bool backward, B3Batch *batch);

extern LookUpWords b3tree_look_up;

/*
 * A bulk build into an empty pool.  Keys must come in order.  A plain tree stores every entry
 * whole, now and later.
 */
typedef struct B3Builder B3Builder;
extern B3Builder *b3tree_build_begin(PoolIndex *index, int fill_percent, bool is_plain);
extern PoolStatus b3tree_build_add(B3Builder *builder, const B3Key *key);
extern PoolStatus b3tree_build_finish(B3Builder *builder); /* also frees the builder */

/* Leaves room for a quarter more entries, which spares most splits after a build. */
#define B3_DEFAULT_FILL_PERCENT 72

extern const IndexOps b3tree_ops;

#endif
