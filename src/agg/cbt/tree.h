/*
 * The tree's own structures, and the calls between the files of this folder.  A host includes only
 * cbt.h.
 */
#ifndef PMACCEL_CBT_TREE_H
#define PMACCEL_CBT_TREE_H

#include "agg/cbt/cbt.h"
#include "pmem/assertion.h"

/* A record's number fits CbtPair, and a batch of short records stays near the L2 cache. */
#define MAX_BATCH_RECORDS 65536
/*
 * Large enough that a fragment's header costs little.  Small enough that after a fast split, a leaf
 * decodes few records that belong to its sibling.
 */
#define MAX_FRAGMENT_RECORDS 512
/*
 * A body of up to so many bytes is copied as if it had that many, which takes no call and no branch
 * on its size.  Every buffer of bodies has that much room to spare.
 */
#define SHORT_BODY 32

/*
 * Where a fragment is.  Zero means none.  An odd value is twice its offset in the file plus one,
 * and an even value is a pointer.
 */
typedef uint64_t CbtAddress;

/*
 * The header of a fragment, which is a sorted piece of a node's buffer.  Its compressed columns
 * follow.
 */
typedef struct CbtFragment
{
	CbtAddress older;     /* the previous fragment of the buffer */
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
	struct CbtNode *next;     /* the sibling with the next range */
	struct CbtNode *children; /* NULL for a leaf */
	uint64_t low;             /* the range of hashes, with both ends */
	uint64_t high;

	/*
	 * The buffer.  After a fast split its older fragments are shared with a sibling, and the counts
	 * are estimates.
	 */
	CbtAddress newest;
	uint64_t records;
	uint64_t body_bytes;
	uint32_t lists; /* how many sorted lists have been appended to it */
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
	bool borrows; /* the node keeps its buffer, so no fragment is freed */
} CbtLoad;

/* The blocks of the temporary file; see file.c. */
typedef struct CbtFile
{
	size_t block_size;
	CbtScratch blocks;
	uint32_t block_count;
	uint32_t first_free;
	uint32_t current; /* the block that is being filled */
	char *pending;    /* its contents; NULL until the tree first spills */
	size_t pending_size;
} CbtFile;

/* The batch in the order of its hashes, with the records of each key side by side. */
typedef struct CbtSorted
{
	uint32_t count;
	uint32_t *records;
	uint64_t *hashes;
	uint8_t *begins_group;
	uint32_t *spare; /* scratch space of the same length */
} CbtSorted;

struct Cbt
{
	CbtBatch batch;
	uint64_t batch_low; /* the range of the node whose records the batch holds */
	uint64_t batch_high;
	uint32_t batch_capacity;
	size_t bodies_used;
	size_t bodies_capacity;
	CbtSorted sorted;

	const CbtHost *host;
	CbtShape shape;
	CbtLimits limits;
	CbtCounts counts;

	uint64_t root_low; /* all hashes, unless cbt_restart() has narrowed the range */
	uint64_t root_high;
	CbtNode *top; /* the root's children; NULL if the root has never been emptied */
	size_t nodes;
	bool merging_pays; /* the last slow split dropped many records */

	/* See compact.c. */
	bool may_spill;           /* the rival would have written a file by now */
	uint64_t rival_bytes;     /* if records are not merged, the memory that it would use */
	uint64_t next_compaction; /* is not due until counts.compressed_bytes reaches this */

	CbtFile file;
	CbtLoad load;
	CbtScratch fragment;
	CbtScratch fragment_bodies;
	int lz4_pause; /* how many more fragments will go without LZ4 */

	/* See finalize.c. */
	bool keeps_groups;
	CbtNode **unread;       /* the link to the next node to read; NULL until reading begins */
	uint32_t read_position; /* in "sorted" */
	bool is_crowded;        /* a group that outgrew the batch is being read in parts */
	CbtGroup exported;      /* the records that cbt_export() has read and not yet given */
	CbtNode leftovers;      /* records that share its hash but not its key */
};

/* batch.c */
extern void cbt_reserve_records(Cbt *tree, uint32_t capacity);
extern char *cbt_reserve_bodies(Cbt *tree, size_t size);
extern char *cbt_reserve_scratch(Cbt *tree, CbtScratch *scratch, size_t size);
extern void cbt_truncate_batch(Cbt *tree, uint32_t count);

/* sort.c, collapse.c */
extern void cbt_sort(Cbt *tree);
extern void cbt_collapse(Cbt *tree);

/* fragment.c */
extern CbtFragment *cbt_compress(Cbt *tree, uint32_t from, uint32_t to);
extern void cbt_decompress(Cbt *tree, const CbtFragment *fragment);

/* file.c */
extern uint64_t cbt_file_append(Cbt *tree, const CbtFragment *fragment, const CbtNode *node);
extern void cbt_file_read(const Cbt *tree, uint64_t offset, void *data, size_t size);
extern void cbt_file_pass(Cbt *tree, uint64_t offset, size_t size);

/* buffer.c */
extern bool cbt_has_room(const Cbt *tree, size_t size);
extern void cbt_buffer_append(Cbt *tree, CbtNode *node, uint32_t from, uint32_t to);
extern void cbt_load_begin(Cbt *tree, CbtNode *node);
extern void cbt_load_borrow(Cbt *tree, const CbtNode *node);
extern void cbt_load_batch(Cbt *tree, uint32_t keep);

/* tree.c */
extern void cbt_empty_root(Cbt *tree);
extern void cbt_spill_batch(Cbt *tree, CbtNode *first);
extern void cbt_spill_node(Cbt *tree, CbtNode *node);
extern void cbt_split_loaded(Cbt *tree, CbtNode *leaf, double fill);
extern void cbt_slow_split(Cbt *tree, CbtNode *leaf);
extern void cbt_split_inner(Cbt *tree, CbtNode *node);
extern double cbt_node_fill(const Cbt *tree, const CbtNode *node);
extern void cbt_free_node(Cbt *tree, CbtNode *node);

/* compact.c */
extern void cbt_compact(Cbt *tree);
extern void cbt_compact_if_short_of_memory(Cbt *tree);
extern void cbt_charge_rival(Cbt *tree);

static inline bool
cbt_has_bodies(const Cbt *tree)
{
	return tree->shape.usual_body > 0;
}

#endif
