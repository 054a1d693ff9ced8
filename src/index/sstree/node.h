/*
 * The persistent format of a tree's nodes, and of the basis.  Each is a whole number of cache
 * lines, and starts on one.
 */
#ifndef PMACCEL_SSTREE_NODE_H
#define PMACCEL_SSTREE_NODE_H

#include "index/sstree/sstree.h"

/* Wider nodes cost a build more than they save a search. */
#define FANOUT 16

/* Long enough to stream, where spheres cannot tell the vectors apart. */
#define MAX_LEAF_COUNT 1024

/* No sound tree is deeper; see tree.c. */
#define MAX_DEPTH 32

/* Centres are interleaved in groups of this many, and codes in groups of the next: a cache line. */
#define CENTRE_LANES 8
#define CODE_LANES 16

/* Kernels take coordinates this many at a time; a point ends in zeros. */
#define COORDINATE_STEP 4

/* The bits of one coordinate of a code.  It is stored with code_bias() added. */
#define FINE_BITS 8
#define COARSE_BITS 4

/* Fine codes and details are within this, either way. */
#define CODE_LIMIT 127

/*
 * A tree is built over points.  In a plain tree, a point is a vector.  In a projected tree, it is
 * the vector's first principal components and the length of the rest, and more follow in stages.
 */
typedef struct Space
{
	uint32_t width;  /* coordinates of a point */
	uint32_t stages; /* zero in a plain tree */
} Space;

typedef struct Node
{
	uint16_t count; /* of children or of vectors */
	uint8_t projected;
	uint8_t code_bits;    /* of a leaf; only a plain one may be coarse */
	uint32_t leaf_number; /* from 1, left to right; zero in an inner node */
	PoolOffset parent;
} Node;

STORED_SIZE(Node, 16);

typedef struct InnerNode
{
	Node node;
	uint64_t padding[6];
	PoolOffset children[FANOUT];
	double radii[FANOUT]; /* each sphere holds every point below its child */
	uint32_t last_leaves[FANOUT];

	/* For floats only. */
	double spreads[FANOUT]; /* radii as they would be if all points and centres had length 1 */
	double longest[FANOUT]; /* no point below is longer */
	double centre_lengths[FANOUT];

	double centres[]; /* see centre_slot() */
} InnerNode;

STORED_SIZE(InnerNode, 768);

/* Followed by the arrays that leaf_arrays() finds. */
typedef struct Leaf
{
	Node node;
	PoolOffset right;
	double scale;       /* a point's code is near (point - origin) * scale... */
	double error;       /* ...no further from it than this... */
	double code_length; /* ...and no longer than this */
	double middle;      /* the length of each vector of floats is this... */
	double half_range;  /* ...give or take this */
	double origin[];
} Leaf;

typedef struct CodeGroup
{
	float squares[CODE_LANES]; /* each code's squared length */
	uint32_t codes[];          /* see code_slot() */
} CodeGroup;

STORED_SIZE(CodeGroup, 64);

/* Keeps a list of copies within a small page. */
#define MOST_COPIES 4000

/* Added to an offset in LeafArrays.records that leads to a CopyList, and not to a record. */
#define LEADS_TO_COPIES 1

/* Records with the same vector, which share a code.  It follows their leaf in the chain. */
typedef struct CopyList
{
	uint64_t count;
	PoolOffset records[]; /* in the order of their rows */
} CopyList;

STORED_SIZE(CopyList, 8);

static inline size_t
copy_list_size(uint64_t count)
{
	return (sizeof(CopyList) + count * sizeof(PoolOffset) + CACHE_LINE - 1) / CACHE_LINE *
		   CACHE_LINE;
}

#define DETAIL_COMPONENTS 56

/* One stage of one vector. */
typedef struct Detail
{
	int8_t codes[DETAIL_COMPONENTS]; /* the next components, rounded to multiples of the step */
	float step;
	float rest; /* at least the length of what the components so far leave out */
} Detail;

/* Components are computed in blocks of this many. */
#define COMPONENT_BLOCK 64
#define MAX_COMPONENTS 512
#define MAX_STAGES (MAX_COMPONENTS / DETAIL_COMPONENTS + 1)

/* The principal directions, shared by all projected trees. */
typedef struct Basis
{
	uint32_t dimensions;
	uint32_t components;
	Space space;
	uint64_t gain;   /* no vector's squared length grows by more than this factor */
	double leftover; /* the share of a typical squared length that a point's components miss */
	uint64_t padding[4];
	int16_t matrix[]; /* see matrix_slot() */
} Basis;

_Static_assert(sizeof(InnerNode) % CACHE_LINE == 0 && sizeof(Leaf) == CACHE_LINE &&
				   sizeof(Detail) == CACHE_LINE && sizeof(Basis) == CACHE_LINE,
			   "nodes are whole cache lines");

static inline uint32_t
groups_of(uint32_t count, uint32_t lanes)
{
	return (count + lanes - 1) / lanes;
}

static inline size_t
padded_width(uint32_t width)
{
	return (size_t) groups_of(width, COORDINATE_STEP) * COORDINATE_STEP;
}

/* An array of doubles or of a query's integers fills its last cache line of doubles with zeros. */
static inline size_t
wide_length(uint32_t width)
{
	return (size_t) groups_of(width, CENTRE_LANES) * CENTRE_LANES;
}

static inline size_t
centre_slot(uint32_t width, uint32_t child, uint32_t coordinate)
{
	return (child / CENTRE_LANES * padded_width(width) + coordinate) * CENTRE_LANES +
		   child % CENTRE_LANES;
}

static inline int
code_bias(uint32_t bits)
{
	return 1 << (bits - 1);
}

/* A word holds several coordinates of one code. */
static inline uint32_t
coordinates_per_word(uint32_t bits)
{
	return 32 / bits;
}

static inline size_t
code_slot(uint32_t bits, uint32_t lane, uint32_t coordinate)
{
	return (size_t) (coordinate / coordinates_per_word(bits)) * CODE_LANES + lane;
}

/* The even ones are in its lower half, so that one shift and one mask give a pair. */
static inline uint32_t
code_shift(uint32_t bits, uint32_t coordinate)
{
	return coordinate % 2 * 16 + coordinate % coordinates_per_word(bits) / 2 * bits;
}

static inline size_t
matrix_slot(uint32_t dimensions, uint32_t component, uint32_t coordinate)
{
	size_t pair = component / COMPONENT_BLOCK * wide_length(dimensions) / 2 + coordinate / 2;

	return (pair * COMPONENT_BLOCK + component % COMPONENT_BLOCK) * 2 + coordinate % 2;
}

static inline size_t
matrix_size(uint32_t dimensions, uint32_t components)
{
	return sizeof(int16_t) * wide_length(dimensions) * components;
}

static inline size_t
centres_size(uint32_t width, uint32_t count)
{
	return sizeof(double) * padded_width(width) * CENTRE_LANES * groups_of(count, CENTRE_LANES);
}

static inline size_t
code_group_size(uint32_t width, uint32_t bits)
{
	return sizeof(CodeGroup) + (size_t) groups_of(width * bits, 32) * CACHE_LINE;
}

typedef struct LeafArrays
{
	char *groups;
	size_t group_size;
	uint32_t width;
	uint32_t bits;
	float *lengths; /* (a vector's length - middle) * scale */
	PoolOffset *records;
	Detail *details; /* all of the first stage, then all of the second... */
} LeafArrays;

/* Takes a copy of the leaf's header that has been checked. */
static inline LeafArrays
leaf_arrays(const Leaf *leaf, Node node, uint32_t width)
{
	size_t groups = groups_of(node.count, CODE_LANES);
	LeafArrays arrays = {.groups = (char *) (leaf->origin + wide_length(width)),
						 .group_size = code_group_size(width, node.code_bits),
						 .width = width,
						 .bits = node.code_bits};

	arrays.lengths = (float *) (arrays.groups + groups * arrays.group_size);
	arrays.records = (PoolOffset *) (arrays.lengths + groups * CODE_LANES);
	arrays.details = (Detail *) (arrays.records + groups * CODE_LANES);
	return arrays;
}

static inline CodeGroup *
group_at(const LeafArrays *arrays, uint32_t position)
{
	return (CodeGroup *) (arrays->groups + position / CODE_LANES * arrays->group_size);
}

/* The bits are the arrays' own; they are given so that they can be a constant. */
static inline int
code_at(const LeafArrays *arrays, uint32_t bits, uint32_t position, uint32_t coordinate)
{
	uint32_t word =
		group_at(arrays, position)->codes[code_slot(bits, position % CODE_LANES, coordinate)];

	return (int) (word >> code_shift(bits, coordinate) & ((1U << bits) - 1)) - code_bias(bits);
}

/* What a search reads of every node that it visits. */
static inline size_t
streamed_size(Space space, Node node)
{
	if (node.leaf_number == 0)
		return sizeof(InnerNode) + centres_size(space.width, node.count);
	return sizeof(Leaf) + sizeof(double) * wide_length(space.width) +
		   groups_of(node.count, CODE_LANES) * code_group_size(space.width, node.code_bits);
}

static inline size_t
node_size(Space space, Node node)
{
	size_t lanes = (size_t) groups_of(node.count, CODE_LANES) * CODE_LANES;

	if (node.leaf_number == 0)
		return streamed_size(space, node);
	return streamed_size(space, node) + lanes * (sizeof(float) + sizeof(PoolOffset)) +
		   sizeof(Detail) * space.stages * node.count;
}

#endif
