/*
 * What an sstree keeps in its pool.
 *
 * The manifest names the buffer, to which inserts append, and the packs, which never change but
 * for the removal mark of a record.  Both are chains of pages.
 */
#ifndef PMACCEL_SSTREE_LAYOUT_H
#define PMACCEL_SSTREE_LAYOUT_H

#include "index/sstree/node.h"

/* The pool's roots. */
enum
{
	ROOT_MANIFEST,
	ROOT_SCRAP /* the pages of packs that no manifest names yet */
};

/* The pool's live words.  The first two change under the structure lock, the rest in tidies and
 * sweeps. */
enum
{
	LIVE_BUFFER_TAIL,  /* a page at or before the buffer's end, or zero */
	LIVE_FROZEN_PAGE,  /* takes no more records, because it is being packed */
	LIVE_FAILED_BYTES, /* unless zero, a rewrite of so many bytes has run out of space */
	LIVE_FAILED_ROOM   /* pool_room() just after that */
};

typedef struct ChainPage
{
	PoolBlock block;
	uint64_t size;
	uint64_t check; /* of its offset and size, so that a damaged link frees no stranger */
	_Atomic PoolOffset next;
	_Atomic uint64_t used; /* bytes, this header included */
	PoolOffset older_scrap;
	_Atomic uint64_t removals; /* in a chain's first page: see SstreePart.  Never flushed. */
	uint64_t least_row;        /* in a page of a pack's records; may have ROWS_UNSORTED added */
} ChainPage;

/* The page's records are not in the order of their rows. */
#define ROWS_UNSORTED (UINT64_C(1) << 63)

_Static_assert(sizeof(ChainPage) == CACHE_LINE, "a page's first node starts on a cache line");

/* A record is one word, of its row, its vector's size and a mark, and then the padded vector. */
#define RECORD_SIZE_UNIT (UINT64_C(1) << ROW_BITS)
#define RECORD_ROW_MASK (RECORD_SIZE_UNIT - 1)
#define RECORD_REMOVED (UINT64_C(1) << 63)

typedef struct StoredRecord
{
	_Atomic uint64_t word;
	char body[];
} StoredRecord;

STORED_SIZE(StoredRecord, 8);

/* Stored in pools: never renumber. */
typedef enum PackKind
{
	PACK_TREE,  /* vectors of one length, under a tree */
	PACK_LOOSE, /* vectors that suit no tree; every search reads them */
	PACK_LAST,  /* NULLs and points that are not finite, which come after all numbers */
	PACK_ZERO,  /* zero vectors of floats, of one length; all are equally far from any query */
	PACK_KINDS
} PackKind;

/* The metrics that trees prune by, and the rates of misses that patience.c calibrates for. */
#define TREE_METRICS (SSTREE_TAXICAB + 1)
#define MISS_RATES 8

typedef struct Pack
{
	uint64_t id;
	uint16_t kind;
	uint16_t projected;  /* whether a tree uses the manifest's basis */
	uint32_t dimensions; /* the index's, when the pack was made; zero if it has no such vector */
	PoolOffset records;  /* a chain; in the order of the leaves, unless they are long */
	PoolOffset nodes;    /* a chain; each parent before its children, so the root is first */
	PoolOffset root;
	uint64_t count; /* of records, removed ones too */
	uint64_t bytes; /* of the same */
	RowId least_row;
	RowId greatest_row;
	uint64_t probed_bytes;                      /* that a typical search of a tree reads */
	uint8_t patience[TREE_METRICS][MISS_RATES]; /* see patience.h; zero if not calibrated */
} Pack;

STORED_SIZE(Pack, 112);

static inline bool
pack_spans_row(const Pack *pack, RowId row)
{
	return pack->least_row <= row && row <= pack->greatest_row;
}

typedef struct Manifest
{
	PoolBlock block;
	_Atomic PoolOffset buffer; /* the only field that changes in place, and only from zero */
	uint64_t checksum;         /* of all below */
	uint32_t pack_count;
	uint16_t dimensions; /* if zero, the buffer's first vector decides */
	uint16_t declared;   /* whether they outlast the last vector */
	uint64_t last_id;    /* given to a pack */
	PoolOffset basis;    /* a chain of one page, if any tree is projected */
	Pack packs[];        /* the largest first */
} Manifest;

STORED_SIZE(Manifest, 48);

static inline uint64_t
record_size(uint32_t body_size)
{
	return sizeof(StoredRecord) + ((uint64_t) body_size + 7) / 8 * 8;
}

static inline const SstreeShape *
shape_of(const PoolIndex *index)
{
	return index->shape;
}

static inline bool
holds_halves(const SstreeShape *shape)
{
	return shape->coordinate_size == SSTREE_HALVES;
}

/* Halves count, since trees take them as floats. */
static inline bool
holds_floats(const SstreeShape *shape)
{
	return shape->coordinate_size == sizeof(float) || holds_halves(shape);
}

static inline bool
holds_bits(const SstreeShape *shape)
{
	return shape->coordinate_size == SSTREE_BITS;
}

/* The shape of the vectors that a tree is built over. */
static inline SstreeShape
shape_in_trees(const SstreeShape *shape)
{
	SstreeShape widened = *shape;

	if (holds_halves(shape))
		widened.coordinate_size = sizeof(float);
	return widened;
}

static inline uint32_t
entry_dimensions(const SstreeShape *shape, const IndexEntry *entry)
{
	return sstree_vector_dimensions(shape, entry->body, entry->size);
}

#endif
