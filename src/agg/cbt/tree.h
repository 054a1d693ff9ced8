/*
 * The tree's own structures, and the calls between its files.
 */
#ifndef PMACCEL_CBT_TREE_H
#define PMACCEL_CBT_TREE_H

#include "agg/cbt/cbt.h"

/* A record's number fits CbtPair, and a batch of short records stays near the L2 cache. */
#define MAX_BATCH_RECORDS 65536
/* Enough to hide a fragment's header; few enough that a split leaf decodes little in vain. */
#define MAX_FRAGMENT_RECORDS 512

/* Where a fragment is: nowhere if zero, in the file if odd, and otherwise in memory. */
typedef uint64_t CbtAddress;

/* Heads a sorted piece of a buffer, whose compressed columns follow. */
typedef struct CbtFragment
{
	CbtAddress older;
	uint64_t unread_span; /* how many hash values belong to nodes that have yet to pass it */
	uint64_t first_hash;
	uint64_t last_hash;
	uint32_t size; /* with this header */
	uint32_t records;
	uint32_t body_bytes;
	uint32_t stored_body_bytes; /* fewer than body_bytes if they went through LZ4 */
} CbtFragment;

typedef struct CbtNode
{
	struct CbtNode *next;
	struct CbtNode *children;
	uint64_t low; /* both inclusive */
	uint64_t high;

	/* The buffer.  After a fast split its older part is shared, and its sizes are guesses. */
	CbtAddress newest;
	uint64_t records;
	uint64_t body_bytes;
	uint32_t lists; /* how many spills it has received */
} CbtNode;

typedef struct CbtScratch
{
	char *data;
	size_t size;
} CbtScratch;

/* The fragments of the buffer that is being emptied, newest first. */
typedef struct CbtLoad
{
	CbtScratch sources;
	size_t remaining;
} CbtLoad;

/* The batch in the order of its hashes, with the records of each key side by side. */
typedef struct CbtSorted
{
	uint32_t count;
	uint32_t *records;
	uint64_t *hashes;
	uint8_t *begins_group;
	uint32_t *spare;
} CbtSorted;

struct Cbt
{
	CbtBatch batch;
	uint64_t batch_low; /* the range of the node that it serves */
	uint64_t batch_high;
	uint32_t batch_capacity;
	size_t bodies_used;
	size_t bodies_capacity;
	CbtSorted sorted;

	const CbtHost *host;
	CbtShape shape;
	CbtLimits limits;
	CbtCounts counts;

	CbtNode *top; /* the root's children; when reading, the nodes still to be read */
	size_t nodes;
	bool merging_pays;

	CbtLoad load;
	CbtScratch fragment;
	CbtScratch fragment_bodies;
	int lz4_pause;

	bool reading;
	uint32_t read_position;
	CbtNode *crowded; /* the leaf of one hash whose first group is being read in parts */
};

/* batch.c */
extern void cbt_reserve_records(Cbt *tree, uint32_t capacity);
extern char *cbt_reserve_bodies(Cbt *tree, size_t size);
extern char *cbt_reserve_scratch(Cbt *tree, CbtScratch *scratch, size_t size);
extern void cbt_truncate_batch(Cbt *tree, uint32_t count);

/* sort.c, collapse.c */
extern void cbt_sort(Cbt *tree);
extern void cbt_collapse(Cbt *tree, bool may_fold);

/* fragment.c */
extern CbtFragment *cbt_compress(Cbt *tree, uint32_t from, uint32_t count, size_t body_bytes);
extern void cbt_decompress(Cbt *tree, const CbtFragment *fragment);

/* buffer.c */
extern void cbt_buffer_append(Cbt *tree, CbtNode *node, uint32_t from, uint32_t to);
extern void cbt_load_begin(Cbt *tree, CbtNode *node);
extern void cbt_load_batch(Cbt *tree, uint32_t keep);

/* tree.c */
extern void cbt_empty_root(Cbt *tree);
extern void cbt_spill_batch(Cbt *tree, CbtNode *first);
extern void cbt_spill_node(Cbt *tree, CbtNode *node);
extern void cbt_split_loaded(Cbt *tree, CbtNode *leaf, double fill);
extern double cbt_node_fill(const Cbt *tree, const CbtNode *node);
extern void cbt_free_node(Cbt *tree, CbtNode *node);

static inline CbtGroup
cbt_sorted_group(const Cbt *tree, uint32_t from, uint32_t to)
{
	return (CbtGroup){.records = tree->sorted.records + from,
					  .count = to - from,
					  .following = tree->sorted.count - to,
					  .leader = tree->sorted.records[from],
					  .begins = true,
					  .ends = true};
}

static inline bool
cbt_has_bodies(const Cbt *tree)
{
	return tree->shape.usual_body > 0;
}

#endif
