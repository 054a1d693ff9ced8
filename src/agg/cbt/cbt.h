/*
 * The compressed buffer tree, which brings records with equal keys together in bounded memory.
 * This is its whole interface.  The program that uses it is called the host: src/agg's stores and
 * its Grouper in the server, and test/unit/test_cbt.c in the tests.  README.md explains how it
 * works.
 *
 * A record is a 64-bit hash, a fixed number of words and, if the shape says so, a body of any
 * length.  The tree knows nothing of their meaning: the host compares keys and merges records.
 * Records of one key keep the order in which they were appended.
 */
#ifndef PMACCEL_CBT_H
#define PMACCEL_CBT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The words are columns 1 and up. */
#define CBT_HASH_COLUMN 0
/* So that offsets into a batch's bodies fit 32 bits, and a body fits LZ4. */
#define CBT_MAX_BODY ((size_t) 1 << 30)

typedef struct Cbt Cbt;

/*
 * Uncompressed records, stored by column.  A tree has only one batch.  It takes the host's new
 * records, and is also where any node's buffer is loaded to be sorted.
 */
typedef struct CbtBatch
{
	uint32_t count;
	size_t stride; /* words from one column to the next */
	uint64_t *columns;
	uint64_t *extents; /* of the bodies: the offset in the high half, the size in the low */
	char *bodies;
} CbtBatch;

/* Two records of the batch that have the same key.  "into" is the earlier. */
typedef struct CbtPair
{
	uint16_t into;
	uint16_t from;
} CbtPair;

/* Records of one key.  A group that outgrows the batch comes in several parts. */
typedef struct CbtGroup
{
	const uint32_t *records;
	uint32_t count;
	uint32_t following; /* how many more lie behind these, for a reader that prefetches */
	uint32_t leader;    /* the group's first record, which stays in the batch through all parts */
	bool begins;        /* this is the group's first part */
	bool ends;          /* and this its last */
	bool is_series;     /* these are not one group: each record is a whole one, already merged */
} CbtGroup;

/* No callback reports failure: it may leave by longjmp, after which the tree must be discarded. */
typedef struct CbtHost
{
	void *context;

	/* As realloc, with NULL for a new allocation.  The host frees what is left at the end. */
	void *(*allocate)(void *context, void *old, size_t size);
	void (*release)(void *context, void *memory);
	size_t (*memory_used)(void *context);

	/* One temporary file.  The tree writes whole blocks, and may overwrite those it has read. */
	void (*write)(void *context, uint64_t offset, const void *data, size_t size);
	void (*read)(void *context, uint64_t offset, void *data, size_t size);
	void (*damaged)(void *context); /* what was read is not what was written; must not return */

	/* Called once for each batch, so that the host can cancel. */
	void (*poll)(void *context);

	/*
	 * Compares the keys of two records with equal hashes.  The host may leave this NULL for as long
	 * as equal hashes mean equal keys, and set it later.
	 */
	bool (*same_key)(void *context, uint32_t a, uint32_t b);

	/* Merges each pair's later record into its earlier one.  NULL if records cannot be merged. */
	void (*merge)(void *context, const CbtPair *pairs, uint32_t count);
} CbtHost;

/*
 * What the host would use instead of the tree: a hash table if records are merged, and otherwise a
 * sort.  The tree writes no file for as long as the rival would write none, even if it must exceed
 * its own memory limit for that.  All zeros lets the tree spill as soon as its memory is full.
 */
typedef struct CbtRival
{
	size_t memory_limit;
	size_t record_bytes; /* the least that it needs for a group or record, besides the body */
} CbtRival;

typedef struct CbtShape
{
	int words;
	size_t usual_body; /* a guess; zero if records have no bodies */
	double expected_records;
	size_t memory_limit;
	CbtRival rival;
} CbtShape;

/* The sizes that cbt_limits() derives from a shape.  The host's cost model reads them too. */
typedef struct CbtLimits
{
	uint32_t batch_records;
	size_t batch_bodies; /* bytes; one long body may exceed this, and fragment_bodies */
	uint32_t fanout;     /* the most children of a node */
	uint32_t fragment_records;
	size_t fragment_bodies;
	size_t nodes; /* no leaf is split once the tree has so many */
} CbtLimits;

typedef struct CbtCounts
{
	uint64_t plain_bytes; /* given to the compressor */
	uint64_t compressed_bytes;
	uint64_t slow_splits;
	uint64_t fast_splits;
	int height;
} CbtCounts;

extern CbtLimits cbt_limits(const CbtShape *shape);

/* The host must outlive the tree. */
extern Cbt *cbt_create(const CbtShape *shape, const CbtHost *host);
extern CbtBatch *cbt_batch(Cbt *tree);
extern const CbtCounts *cbt_counts(const Cbt *tree);

/* Returns a new record of the batch.  The caller sets all its columns, and its body. */
extern uint32_t cbt_append(Cbt *tree);

/*
 * For a host that appends in bulk, by raising the batch's count.  cbt_room() tells how many records
 * it may add, and how many bytes of bodies; the last body may pass that.  If there is no room,
 * cbt_make_room() either enlarges the batch, or empties it and returns true.
 */
extern uint32_t cbt_room(const Cbt *tree, size_t *body_bytes);
extern bool cbt_make_room(Cbt *tree);

/*
 * Lends the host the space in which the batch will be sorted, until the next cbt_make_room().  It
 * has four words for each of the batch's "capacity" records.
 */
extern uint32_t *cbt_idle_space(const Cbt *tree, uint32_t *capacity);

/*
 * Returns room for a record's body.  Other bodies may move.  A merge callback may give a record a
 * new body this way, and the old one then stays at its offset until the batch is emptied.
 */
extern char *cbt_set_body(Cbt *tree, uint32_t record, size_t size);

/* The same for consecutive records that are being appended.  Their bodies follow each other. */
extern char *cbt_set_bodies(Cbt *tree, uint32_t first, uint32_t count, const uint32_t *sizes);

/* Gives the next group or part, valid until the next call.  Nothing may be appended after this. */
extern bool cbt_read(Cbt *tree, CbtGroup *group);

/* Whether any fragment has had to leave the memory. */
extern bool cbt_has_spilled(const Cbt *tree);

/* Call before the first cbt_read() to allow cbt_rewind().  Otherwise reading frees the records. */
extern void cbt_keep_groups(Cbt *tree);

/* Makes cbt_read() start again.  If this returns false, the host must discard the tree. */
extern bool cbt_rewind(Cbt *tree);

/* Whether the rival would have written a file by now, as far as the tree has had to find out. */
extern bool cbt_may_spill(const Cbt *tree);

/* Tells the tree that it would have. */
extern void cbt_allow_file(Cbt *tree);

/* Compressed records, in the order of their hashes, on their way from one tree to another. */
typedef struct CbtPiece
{
	const void *data;
	size_t size;
	uint32_t records;
	uint64_t first_hash;
	uint64_t last_hash;
} CbtPiece;

/* Reads the next records as a piece, which is valid until the next call.  Replaces cbt_read(). */
extern bool cbt_export(Cbt *tree, CbtPiece *piece);

/* Makes a tree that has been read to its end take new records, with hashes in this range. */
extern void cbt_restart(Cbt *tree, uint64_t low, uint64_t high, double expected_records,
						bool may_spill);

/* Appends the records of a piece that are in the tree's range.  Both trees must have one shape. */
extern void cbt_import(Cbt *tree, const void *data);

static inline uint64_t *
cbt_column(const CbtBatch *batch, int column)
{
	return batch->columns + (size_t) column * batch->stride;
}

static inline const char *
cbt_body(const CbtBatch *batch, uint32_t record)
{
	return batch->bodies + (batch->extents[record] >> 32);
}

static inline uint32_t
cbt_body_size(const CbtBatch *batch, uint32_t record)
{
	return (uint32_t) batch->extents[record];
}

#endif
