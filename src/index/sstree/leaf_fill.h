/*
 * Writing packs of records, and the leaves that describe them.
 */
#ifndef PMACCEL_SSTREE_LEAF_FILL_H
#define PMACCEL_SSTREE_LEAF_FILL_H

#include "index/sstree/chain.h"
#include "index/sstree/copies.h"

typedef struct PackWriter
{
	Pack pack;
	ChainWriter records;
	RowId last_row;
} PackWriter;

extern PoolStatus ss_pack_append(Pool *pool, PackWriter *writer, const IndexEntry *entry,
								 PoolOffset *offset);

/* While a projected tree is built, each member is a record of a point, and this follows it. */
typedef struct Sketch
{
	Member original;
	double length;
	Detail details[];
} Sketch;

static inline Sketch *
member_sketch(Member member, Space space)
{
	return (Sketch *) ((const char *) member + record_size(space.width * sizeof(float)));
}

static inline size_t
sketched_member_size(Space space)
{
	return record_size(space.width * sizeof(float)) + sizeof(Sketch) +
		   space.stages * sizeof(Detail);
}

typedef struct LeafFiller
{
	Pool *pool;
	SstreeShape shape; /* of the members */
	bool narrows;      /* the records hold halves */
	Space space;
	PackWriter pack;
	Copies copies;
	ChainWriter *nodes; /* takes the lists of copies */
	const char *base;   /* unless NULL, the pack has its records already, in this mapping */
	double side;        /* the longest of the next leaf's bounding box */

	/* Scratch, each as long as a wide point. */
	double *wide;
	double *least;
	double *greatest;
	int16_t *code;
	uint16_t *halves; /* as long as a vector */
} LeafFiller;

static inline size_t
leaf_filler_bytes(uint32_t width, uint32_t dimensions)
{
	return wide_length(width) * (3 * sizeof(double) + sizeof(int16_t)) +
		   dimensions * sizeof(uint16_t);
}

extern LeafFiller ss_leaf_filler_make(const PoolIndex *index, Space space, uint32_t dimensions);
extern void ss_leaf_filler_release(const LeafFiller *filler);

/*
 * Measures the next leaf, and gives the bits for its codes.  The crowd is the number of vectors
 * that spheres do not tell apart from the leaf's own, so that a search reads the codes of all.
 */
extern uint8_t ss_leaf_prepare(LeafFiller *filler, const Member *members, uint32_t count,
							   uint32_t crowd);

/* Fills that leaf, which is zero but for its header.  Appends its records if the pack lacks them.
 */
extern PoolStatus ss_leaf_fill(LeafFiller *filler, Leaf *leaf, const Member *members);

#endif
