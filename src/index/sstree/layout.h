/*
 * What an sstree keeps in its pool.
 *
 * The manifest names the buffer, to which inserts append, and the runs, which never change but
 * for the removal mark of a record.  Both are chains of pages.
 */
#ifndef PMACCEL_SSTREE_LAYOUT_H
#define PMACCEL_SSTREE_LAYOUT_H

#include "index/sstree/sstree.h"

/* The pool's roots. */
enum
{
	ROOT_MANIFEST,
	ROOT_SCRAP /* the pages of runs that no manifest names yet */
};

/* The pool's live words, under the structure lock. */
enum
{
	LIVE_BUFFER_TAIL, /* a page at or before the buffer's end, or zero */
	LIVE_SEALED_PAGE  /* takes no more records, because it is being packed */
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
	uint64_t padding;
} ChainPage;

/* A record is one word, of its row, its vector's size and a mark, and then the padded vector. */
#define RECORD_SIZE_UNIT (UINT64_C(1) << ROW_BITS)
#define RECORD_ROW_MASK (RECORD_SIZE_UNIT - 1)
#define RECORD_REMOVED (UINT64_C(1) << 63)

typedef struct StoredRecord
{
	_Atomic uint64_t word;
	char body[];
} StoredRecord;

/* Stored in pools: never renumber. */
typedef enum RunKind
{
	RUN_TREE,  /* vectors of one length, under a tree */
	RUN_LOOSE, /* vectors that suit no tree; every search reads them */
	RUN_LAST,  /* NULLs and vectors that are not finite, which come after all numbers */
	RUN_KINDS
} RunKind;

typedef struct Run
{
	uint64_t id;
	uint32_t kind;
	uint32_t dimensions; /* of a tree */
	PoolOffset records;  /* a chain; in the order of the leaves */
	PoolOffset nodes;    /* a chain; each parent before its children, so the root is first */
	PoolOffset root;
	uint64_t count; /* of records, removed ones too */
	uint64_t bytes; /* of the same */
	RowId least_row;
	RowId greatest_row;
	uint64_t probed_bytes; /* of nodes, that a typical search of a tree reads */
} Run;

typedef struct Manifest
{
	PoolBlock block;
	_Atomic PoolOffset buffer; /* the only field that changes in place, and only from zero */
	uint64_t checksum;         /* of all below */
	uint32_t run_count;
	uint16_t dimensions; /* if zero, the buffer's first vector decides */
	uint16_t declared;   /* whether they outlast the last vector */
	uint64_t last_id;    /* given to a run */
	Run runs[];          /* the largest first */
} Manifest;

/* Centres and codes are interleaved in groups of this many: an AVX2 register of 32-bit sums. */
#define LANES 8

/* Wider nodes cost a build more than they save a search. */
#define FANOUT 16

/* Long enough to stream, where spheres cannot tell the vectors apart. */
#define MAX_LEAF_COUNT 1024

/* No sound tree is deeper; see tree.c. */
#define MAX_DEPTH 32

#define CODE_LIMIT 127

typedef struct Node
{
	uint32_t count;       /* of children or of vectors */
	uint32_t leaf_number; /* from 1, left to right; zero in an inner node */
	PoolOffset parent;
} Node;

typedef struct InnerNode
{
	Node node;
	PoolOffset children[FANOUT];
	uint32_t last_leaves[FANOUT];
	double radii[FANOUT]; /* each sphere holds every vector below its child */
	double centres[];     /* see centre_slot() */
} InnerNode;

/* Followed by the origin, the code groups, and the offset of each vector's record. */
typedef struct Leaf
{
	Node node;
	PoolOffset right;
	double scale; /* a vector's code is near (vector - origin) * scale... */
	double error; /* ...and no further from it than this */
	uint64_t padding;
	double origin[];
} Leaf;

typedef struct CodeGroup
{
	int32_t squares[LANES]; /* each code's squared length */
	int8_t codes[];         /* see code_slot() */
} CodeGroup;

/* Kernels take coordinates two at a time; an odd vector ends in a zero. */
static inline uint32_t
padded_dimensions(uint32_t dimensions)
{
	return dimensions + dimensions % 2;
}

static inline uint32_t
group_count(uint32_t count)
{
	return (count + LANES - 1) / LANES;
}

static inline size_t
centre_slot(uint32_t dimensions, uint32_t child, uint32_t coordinate)
{
	return ((size_t) (child / LANES) * padded_dimensions(dimensions) + coordinate) * LANES +
		   child % LANES;
}

static inline size_t
code_slot(uint32_t lane, uint32_t coordinate)
{
	return ((size_t) (coordinate / 2) * LANES + lane) * 2 + coordinate % 2;
}

static inline size_t
centres_size(uint32_t dimensions, uint32_t count)
{
	return sizeof(double) * padded_dimensions(dimensions) * LANES * group_count(count);
}

static inline size_t
code_group_size(uint32_t dimensions)
{
	return sizeof(CodeGroup) + (size_t) padded_dimensions(dimensions) * LANES;
}

static inline CodeGroup *
leaf_group(const Leaf *leaf, uint32_t dimensions, uint32_t group)
{
	return (CodeGroup *) ((const char *) (leaf->origin + padded_dimensions(dimensions)) +
						  group * code_group_size(dimensions));
}

static inline PoolOffset *
leaf_records(const Leaf *leaf, uint32_t dimensions, uint32_t count)
{
	return (PoolOffset *) leaf_group(leaf, dimensions, group_count(count));
}

/* A multiple of 16, so that no load of codes straddles two cache lines. */
static inline size_t
node_size(uint32_t dimensions, uint32_t count, bool is_leaf)
{
	if (!is_leaf)
		return sizeof(InnerNode) + centres_size(dimensions, count);
	return sizeof(Leaf) + sizeof(double) * padded_dimensions(dimensions) +
		   group_count(count) * (code_group_size(dimensions) + LANES * sizeof(PoolOffset));
}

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

#endif
