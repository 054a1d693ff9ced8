/*
 * A leaf as a whole: its packed run, and the search tree of the nodes that were added since.  A
 * cursor merges the two.  Private to this folder.
 */
#ifndef PMACCEL_B3TREE_LEAF_H
#define PMACCEL_B3TREE_LEAF_H

#include "index/b3tree/run.h"

/* Names an entry of a leaf: its number in the run, or this bit and its node's offset. */
typedef uint16_t Slot;
#define SLOT_IS_NODE 0x8000

#define NO_KEY UINT32_MAX

/* One of the two sequences that a cursor merges. */
typedef struct LeafSource
{
	bool is_taken; /* the caller has had "next", so it must be replaced */
	bool is_done;
	Slot slot;
	B3Key next;
} LeafSource;

typedef struct LeafCursor
{
	const Tree *tree;
	const Page *leaf;
	bool is_damaged;

	/* Of the entry that was returned last. */
	Slot slot;
	uint32_t key; /* its number in the run, which tells of a repeated key; or NO_KEY */

	LeafSource packed;
	Run run;
	RunPoint point;
	uint32_t decoded; /* the key of packed.next */

	LeafSource nodes;
	uint32_t nodes_seen;
	uint16_t *top;

	/* b3_order() of the two sources' entries, which holds until either has another key. */
	bool knows_order;
	int order;

	uint16_t pending[B3_MAX_KEYS + 1]; /* nodes that were passed; the next one is on top */
	uint64_t body[BODY_WORDS];
} LeafCursor;

/* The side of a node on which a scan starts; see node_side().  Without a place, that is its end. */
static ALWAYS_INLINE bool
start_side(Search search, bool seeking, const Page *page, int level, uint32_t parent,
		   uint32_t offset, bool backward, uint32_t *right)
{
	if (seeking)
		return node_side(search, page, level, parent, offset, right);
	*right = -(uint32_t) backward;
	return offset > parent && offset <= search.page_size - node_header_size(level);
}

/* One if the scan, having gone to that side of a node, will come back to it. */
static ALWAYS_INLINE uint32_t
comes_back(uint32_t right, bool backward)
{
	return backward ? -right : 1 + right;
}

/* Offsets rise from the bottom of the stack to its top, so it cannot overflow. */
static ALWAYS_INLINE bool
cursor_descend(LeafCursor *cursor, const B3Place *place, uint32_t parent, uint32_t next,
			   bool backward)
{
	Search search = {place != NULL ? place->key.prefix : 0, cursor->tree->page_size, cursor->tree,
					 place};
	const Page *leaf = cursor->leaf;
	uint16_t *top = cursor->top;

	while (next != 0)
	{
		uint32_t right;

		if (!start_side(search, place != NULL, leaf, 0, parent, next, backward, &right))
			return false;
		*top = (uint16_t) next;
		top += comes_back(right, backward);
		parent = next;
		next = leaf_step(leaf, next, right);
	}
	cursor->top = top;
	return true;
}

/* Begins at a place, or at one end of the leaf if that is NULL.  Returns false on damage. */
static ALWAYS_INLINE bool
cursor_begin(LeafCursor *cursor, const Tree *tree, const Page *leaf, const B3Place *place,
			 bool backward)
{
	const RunHead *head = &cursor->run.head;

	cursor->tree = tree;
	cursor->leaf = leaf;
	cursor->is_damaged = cursor->knows_order = false;
	cursor->packed.is_taken = cursor->nodes.is_taken = true;
	cursor->decoded = NO_KEY;
	cursor->packed.next = (B3Key){0};
	cursor->nodes_seen = 0;
	cursor->top = cursor->pending;
	if (UNLIKELY(!run_open(tree, leaf, &cursor->run)))
		return false;
	if (place == NULL)
		cursor->point = backward ? (RunPoint){head->count, head->key_count} : (RunPoint){0, 0};
	else if (UNLIKELY(!run_seek(tree, &cursor->run, place, cursor->body, &cursor->point)))
		return false;
	return cursor_descend(cursor, place, BEFORE_NODES, leaf_root(leaf), backward);
}

/* Moves the point over one entry, and gives that entry and its key. */
static ALWAYS_INLINE RunPoint
point_step(const Run *run, RunPoint *point, bool backward)
{
	RunPoint passed = *point;

	if (backward)
		return *point =
				   (RunPoint){passed.entry - 1, passed.key - run_begins_key(run, passed.entry)};
	*point = (RunPoint){passed.entry + 1, passed.key + run_begins_key(run, passed.entry + 1)};
	return passed;
}

static ALWAYS_INLINE bool
cursor_next_packed(LeafCursor *cursor, bool backward)
{
	const Run *run = &cursor->run;
	LeafSource *source = &cursor->packed;
	RunPoint at;

	source->is_taken = false;
	do
	{
		source->is_done = cursor->point.entry == (backward ? 0 : run->head.count);
		if (source->is_done)
			return true;
		at = point_step(run, &cursor->point, backward);
	} while (run_is_dead(run, at.entry));
	source->slot = (Slot) at.entry;
	source->next.tail = run_tail(run, at.entry);
	if (at.key == cursor->decoded)
		return at.key != NO_KEY;
	cursor->decoded = at.key;
	cursor->knows_order = false;
	return run_read_key(cursor->tree, run, at.key, cursor->body, &source->next);
}

static ALWAYS_INLINE bool
cursor_next_node(LeafCursor *cursor, bool backward)
{
	LeafSource *source = &cursor->nodes;
	uint32_t offset;
	uint64_t word;

	source->is_taken = cursor->knows_order = false;
	do
	{
		source->is_done = cursor->top == cursor->pending;
		if (source->is_done)
			return true;
		offset = *--cursor->top;
		if (!node_read(cursor->tree, cursor->leaf, 0, BEFORE_NODES, offset, &source->next, &word) ||
			++cursor->nodes_seen >= B3_MAX_KEYS ||
			!cursor_descend(cursor, NULL, offset, leaf_child(word, !backward), backward))
			return false;
	} while (word & NODE_DEAD);
	source->slot = (Slot) (offset | SLOT_IS_NODE);
	return true;
}

static ALWAYS_INLINE bool
cursor_packed_precedes(LeafCursor *cursor)
{
	if (!cursor->knows_order)
	{
		B3Place place = b3_place_before(cursor->tree->shape, &cursor->nodes.next);

		cursor->order = b3_order(&cursor->packed.next, &place);
		cursor->knows_order = true;
	}
	return cursor->order != 0 ? cursor->order < 0
							  : cursor->packed.next.tail < cursor->nodes.next.tail;
}

/* The next live entry, good until the next call.  NULL at the leaf's end, or if is_damaged. */
static ALWAYS_INLINE const B3Key *
cursor_next(LeafCursor *cursor, bool backward)
{
	if (UNLIKELY((cursor->packed.is_taken && !cursor_next_packed(cursor, backward)) ||
				 (cursor->nodes.is_taken && !cursor_next_node(cursor, backward))))
	{
		cursor->is_damaged = true;
		return NULL;
	}
	if (!cursor->packed.is_done &&
		(cursor->nodes.is_done || cursor_packed_precedes(cursor) != backward))
	{
		cursor->packed.is_taken = true;
		cursor->slot = cursor->packed.slot;
		cursor->key = cursor->decoded;
		return &cursor->packed.next;
	}
	if (cursor->nodes.is_done)
		return NULL;
	cursor->nodes.is_taken = true;
	cursor->slot = cursor->nodes.slot;
	cursor->key = NO_KEY;
	return &cursor->nodes.next;
}

/*
 * After a packed entry: gives the tails of further live entries that have the very same key, up to
 * a number, and for as long as no node comes between.  Returns how many.
 */
static ALWAYS_INLINE uint32_t
cursor_take_repeats(LeafCursor *cursor, bool backward, const B3Key *model, B3Key *keys,
					uint32_t most)
{
	const Run run = cursor->run;
	const B3Key key = *model;
	uint32_t entry = cursor->point.entry;
	uint32_t count = 0;

	if (run.firsts == 0 || (!cursor->nodes.is_done && cursor->order == 0))
		return 0;

	/* The point lies between two entries of one key wherever no key begins. */
	while (count < most && entry > 0 && !run_begins_key(&run, entry))
	{
		uint32_t plain = backward ? 0 : run_plain_repeats(&run, entry);
		uint32_t taken;

		for (plain = plain < most - count ? plain : most - count; plain > 1; plain--)
			keys[count++] = (B3Key){key.prefix, run_tail(&run, entry++), key.body};
		taken = backward ? --entry : entry++;
		keys[count] = (B3Key){key.prefix, run_tail(&run, taken), key.body};
		count += !run_is_dead(&run, taken);
	}
	if (!backward && entry != cursor->point.entry)
		cursor->point.key += run_begins_key(&run, entry);
	cursor->point.entry = entry;
	return count;
}

/* A leaf's run and nodes, and one more entry that does not fit. */
#define LEAF_MAX_ENTRIES (RUN_MAX_ENTRIES + B3_MAX_KEYS)

/* Live entries in order.  Bodies lie in their leaves, or are decoded here. */
typedef struct Entries
{
	uint32_t count;
	uint32_t body_used;
	bool is_plain;
	B3Key keys[LEAF_MAX_ENTRIES];
	uint64_t bodies[RUN_MOST_COMPRESSION * B3_MAX_PAGE_SIZE / sizeof(uint64_t)];
} Entries;

/* Lists one leaf's entries, and leaves room for one more. */
extern PoolStatus leaf_gather(const Tree *tree, const Page *leaf, Entries *entries);

/* Appends those of a further leaf, as far as they fit. */
extern PoolStatus leaf_gather_more(const Tree *tree, const Page *leaf, Entries *entries,
								   bool *fits);

typedef struct LeafCensus
{
	uint32_t live;
	uint32_t dead;
	uint32_t weight; /* a guess at packing_weight() of the live entries; zero if there are none */
} LeafCensus;

/* Reads no packed entry, and so is quick. */
extern PoolStatus leaf_census(const Tree *tree, const Page *leaf, LeafCensus *census);

/* Sets an entry's dead bit, and returns the word that has it. */
static inline const void *
leaf_set_dead(Page *leaf, Slot slot)
{
	_Atomic uint64_t *word = slot & SLOT_IS_NODE ? &node_at(leaf, slot & ~SLOT_IS_NODE)->word
												 : run_dead_word(leaf, slot);
	uint64_t bit = slot & SLOT_IS_NODE ? NODE_DEAD : UINT64_C(1) << slot % BITMAP_WORD_BITS;

	atomic_store_explicit(word, *word | bit, memory_order_release);
	return word;
}

/* Goes through a leaf's nodes in the order in which they were added. */
typedef struct NodeWalk
{
	uint32_t offset;
	uint32_t next;
	uint32_t used;
	bool is_damaged;
	uint64_t word;
	B3Key key;
} NodeWalk;

static inline NodeWalk
nodes_begin(const Tree *tree, const Page *page, uint32_t first)
{
	return (NodeWalk){.next = first, .used = page_used(tree, page)};
}

/* Returns false after the last node, or on damage. */
static ALWAYS_INLINE bool
nodes_next(const Tree *tree, const Page *page, int level, NodeWalk *walk)
{
	walk->offset = walk->next;
	if (walk->offset == walk->used)
		return false;
	walk->is_damaged =
		walk->offset > walk->used ||
		!node_read(tree, page, level, BEFORE_NODES, walk->offset, &walk->key, &walk->word);
	if (!walk->is_damaged)
		walk->next += node_size(level, &walk->key);
	return !walk->is_damaged;
}

#endif
