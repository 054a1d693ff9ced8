/*
 * The Write Buffer tree, an equality index that writes in sequence.  See README.md.
 *
 * An entry's prefix is its hash, and it has no body.  The flag is only carried along.  Any hashes
 * give right answers, but the tree is fastest if their high bits are spread evenly.
 */
#ifndef PMACCEL_WBTREE_H
#define PMACCEL_WBTREE_H

#include "index/lookup.h"

/* PoolIndex.shape points at one of these.  Only tests and benchmarks need any but the default. */
typedef struct WbShape
{
	uint32_t buffer_size; /* of a root buffer in a large tree: a power of two, 1 kB to 1 MB */
	uint32_t node_keys;   /* a node with so many entries in its lists is full; at least 32 */
	uint8_t fanout;       /* 4 to WB_MAX_FANOUT */
	uint8_t extent_shift; /* lists are stored in blocks of 2^this kB */
} WbShape;

#define WB_MAX_FANOUT 16

/* A spill or a split then moves about 1 MB, which takes a millisecond or two. */
#define WB_DEFAULT_FIELDS                                                                          \
	{                                                                                              \
		.buffer_size = 1U << 20, .node_keys = 55000, .fanout = 16, .extent_shift = 7               \
	}
#define WB_DEFAULT_SHAPE ((WbShape) WB_DEFAULT_FIELDS)

/* An entry.  Keys are ordered by hash and then by tail, and no two in a tree are equal. */
typedef struct WbKey
{
	uint64_t hash;
	uint64_t tail; /* the flag above the ROW_BITS of the row */
} WbKey;

#define WB_LAST_TAIL ((UINT64_C(2) << ROW_BITS) - 1)

static inline RowId
wb_row(const WbKey *key)
{
	return key->tail & (WB_LAST_TAIL >> 1);
}

static inline bool
wb_flag(const WbKey *key)
{
	return key->tail >> ROW_BITS;
}

static inline WbKey
wb_key_of(const IndexEntry *entry)
{
	return (WbKey){entry->prefix, (uint64_t) entry->flag << ROW_BITS | entry->row};
}

static inline IndexEntry
wb_entry_of(const WbKey *key)
{
	return (IndexEntry){.row = wb_row(key), .prefix = key->hash, .flag = wb_flag(key)};
}

/*
 * What is left of a scan: the entries from a key on, up to the last of some hash.  It stays good
 * whatever happens to the tree, even a rebuild.
 */
typedef struct WbCursor
{
	WbKey next;
	uint64_t last_hash;
	bool is_done;
} WbCursor;

#define WB_WHOLE_TREE ((WbCursor){.last_hash = UINT64_MAX})

static inline WbCursor
wbtree_cursor_on(uint64_t hash)
{
	return (WbCursor){.next = {.hash = hash}, .last_hash = hash};
}

/*
 * The room that a caller of wbtree_read() should begin with, and the most that is of use.  Each
 * call may have to pass over a whole root buffer.  A scan takes linear time if it makes its room
 * four times as large, up to the most, after each call that does not finish the cursor.
 */
#define WB_FIRST_ROOM 64
#define WB_MOST_ROOM 65536

/*
 * Copies the cursor's next entries in order, and moves it past them.  Unless that finishes the
 * cursor, they fill at least half the room, which must be 2 or more.  Takes no lock, and allocates
 * nothing.  It sees each entry whose insert returned before the call, whatever spills meanwhile.
 */
extern PoolStatus wbtree_read(const PoolIndex *index, WbCursor *cursor, WbKey *keys, uint32_t room,
							  uint32_t *count);

extern LookUpWords wbtree_look_up;

extern PoolStatus wbtree_contains(const PoolIndex *index, const WbKey *key, bool *found);

/*
 * A bulk build into an empty pool, which is also how an empty tree is made.  Entries must come in
 * order of hash, flag and row.
 */
typedef struct WbBuilder WbBuilder;
extern WbBuilder *wbtree_build_begin(PoolIndex *index);
extern PoolStatus wbtree_build_add(WbBuilder *builder, const IndexEntry *entry);
extern PoolStatus wbtree_build_finish(WbBuilder *builder); /* also frees the builder */

/* For costs, tests and benchmarks. */
typedef struct WbSurvey
{
	uint64_t entries;       /* with the removed ones whose space has yet to be collected */
	uint64_t summary_bytes; /* of all filters and offset indexes */
	uint32_t height;        /* the levels of nodes that can have lists */
	uint32_t buffers;       /* root buffers that a lookup searches: one, unless spills are behind */
	uint32_t lists;         /* whose filters a lookup of some arbitrary hash tests */
	bool has_work;          /* for tidy() */
} WbSurvey;

/* Reads one path of nodes, and no list.  Takes no lock. */
extern PoolStatus wbtree_survey(const PoolIndex *index, WbSurvey *survey);

/*
 * insert() never spills.  It sets PoolIndex.wants_worker when it fills a root buffer, wants_tidy if
 * the tree is small or no worker seems to come, and writer_delay if spills fall further behind.
 * With a budget, tidy() does one spill or split, or several small ones.
 */
extern const IndexOps wbtree_ops;

#endif
