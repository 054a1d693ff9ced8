/*
 * The packed run with which every leaf begins: the entries that it had when it was written, sorted
 * and compressed.  packing.c writes it, and after that only its dead bits change.  Private to this
 * folder.
 *
 * A *key* here is a prefix, a flag and a body.  Neighbouring entries with the very same key share
 * one copy of it.  After the RunHead come:
 *
 *	dead		a bit for each entry
 *	firsts		a bit for each entry, set if it begins a new key; absent if every entry does
 *	template	for each of a body's first words, the bytes in which all bodies agree
 *	spans		for each such word, where its other bytes lie
 *	prefixes	for each key, its distance from prefix_base, in prefix_width bytes
 *	tails		for each entry, its distance from tail_base, in tail_width bytes
 *	starts		for each key, where its body begins; absent if all bodies have one size
 *	bodies		for each key, the bytes that the template lacks
 *
 * Every field is found without decoding its neighbours, so a search is a binary search.
 */
#ifndef PMACCEL_B3TREE_RUN_H
#define PMACCEL_B3TREE_RUN_H

#include "index/b3tree/page.h"

/* These two bound the private memory in which a leaf is rewritten. */
#define RUN_LEAST_ENTRY_BYTES 4
#define RUN_MOST_COMPRESSION 4

#define RUN_MAX_ENTRIES (B3_MAX_PAGE_SIZE / RUN_LEAST_ENTRY_BYTES)
#define RUN_MAX_TEMPLATE_WORDS 32
#define BODY_WORDS (B3_MAX_BODY(B3_MAX_PAGE_SIZE) / sizeof(uint64_t))

/* Fields are loaded as whole words, so a run ends with this much room to spare. */
#define RUN_SLACK ((uint32_t) sizeof(uint64_t))

#define BITMAP_WORD_BITS 64
#define TAIL_BITS (ROW_BITS + 1)
#define TAIL_BYTES ((TAIL_BITS + 7) / 8)

/* A span has a number of bytes in its low half, and the first of them in its high half. */
#define SPAN_WIDTH_BITS 4

typedef enum BodyForm
{
	BODIES_NONE,
	BODIES_ALIKE, /* of one size */
	BODIES_VARIED /* a key without a body is stored as one word that gives a size of zero */
} BodyForm;

typedef struct RunHead
{
	uint64_t prefix_base;
	uint64_t tail_base;
	uint16_t count;
	uint16_t key_count;
	uint16_t end;    /* the page's first node lies here */
	uint16_t stride; /* the stored bytes of each body, for BODIES_ALIKE */
	uint8_t prefix_width;
	uint8_t tail_width;
	uint8_t template_words;
	uint8_t body_form;
	uint8_t is_plain; /* this leaf and those that replace it store every entry whole */
	uint8_t unused[3];
} RunHead;

STORED_SIZE(RunHead, 32);

/* A private copy of a head that was found possible, and the parts' offsets in the page. */
typedef struct Run
{
	const char *page;
	RunHead head;
	uint32_t firsts; /* zero if absent */
	uint32_t template;
	uint32_t spans;
	uint32_t prefixes;
	uint32_t tails;
	uint32_t starts;
	uint32_t bodies;
} Run;

#define RUN_DEAD_BITS ((uint32_t) (sizeof(Page) + sizeof(RunHead)))

/* A point between two entries: the entry after it, and that entry's key. */
typedef struct RunPoint
{
	uint32_t entry;
	uint32_t key;
} RunPoint;

/* The low bytes of a word, by their number.  Damage may give any number below 16. */
extern const uint64_t run_byte_masks[1 << SPAN_WIDTH_BITS];

static ALWAYS_INLINE bool
keys_are_identical(const B3Key *a, const B3Key *b)
{
	return a->prefix == b->prefix && b3_flag(a) == b3_flag(b) &&
		   (a->body == b->body ||
			(b3_body_size(a->body) == b3_body_size(b->body) && a->body != NULL && b->body != NULL &&
			 memcmp(a->body, b->body, b3_body_size(a->body)) == 0));
}

static inline uint32_t
bitmap_words(uint32_t count)
{
	return (count + BITMAP_WORD_BITS - 1) / BITMAP_WORD_BITS;
}

/* Works the offsets out from the head. */
static ALWAYS_INLINE void
run_lay_out(Run *run)
{
	const RunHead *head = &run->head;
	uint32_t bitmap = bitmap_words(head->count) * (uint32_t) sizeof(uint64_t);
	bool has_firsts = head->key_count < head->count;

	run->firsts = has_firsts ? RUN_DEAD_BITS + bitmap : 0;
	run->template = RUN_DEAD_BITS + (bitmap << has_firsts);
	run->spans = run->template + head->template_words * (uint32_t) sizeof(uint64_t);
	run->prefixes = run->spans + head->template_words;
	run->tails = run->prefixes + (uint32_t) head->key_count * head->prefix_width;
	run->starts = run->tails + (uint32_t) head->count * head->tail_width;
	run->bodies =
		run->starts +
		(head->body_form == BODIES_VARIED ? head->key_count * (uint32_t) sizeof(uint16_t) : 0);
}

static inline const RunHead *
run_head(const Page *leaf)
{
	return (const RunHead *) (leaf + 1);
}

/* Returns false on damage. */
static ALWAYS_INLINE bool
run_open(const Tree *tree, const Page *leaf, Run *run)
{
	const RunHead *head = &run->head;

	run->page = (const char *) leaf;
	run->head = *run_head(leaf);
	run_lay_out(run);
	return (run->bodies + RUN_SLACK <= head->end) & (head->end <= tree->page_size) &
		   (head->end % LEAF_ALIGNMENT == 0) & (head->key_count <= head->count) &
		   (head->count <= tree->page_size / RUN_LEAST_ENTRY_BYTES) &
		   (head->prefix_width <= sizeof(uint64_t)) & (head->tail_width <= TAIL_BYTES);
}

static ALWAYS_INLINE uint64_t
run_field(const Run *run, uint32_t offset, uint32_t width)
{
	uint64_t word;

	memcpy(&word, run->page + offset, sizeof(word));
	return word & run_byte_masks[width];
}

static ALWAYS_INLINE uint64_t
run_prefix(const Run *run, uint32_t key)
{
	return run->head.prefix_base +
		   run_field(run, run->prefixes + key * run->head.prefix_width, run->head.prefix_width);
}

static ALWAYS_INLINE uint64_t
run_tail(const Run *run, uint32_t entry)
{
	return (run->head.tail_base +
			run_field(run, run->tails + entry * run->head.tail_width, run->head.tail_width)) &
		   ((UINT64_C(1) << TAIL_BITS) - 1);
}

static inline _Atomic uint64_t *
run_dead_word(const void *leaf, uint32_t entry)
{
	return (_Atomic uint64_t *) ((char *) leaf + RUN_DEAD_BITS) + entry / BITMAP_WORD_BITS;
}

static ALWAYS_INLINE bool
run_is_dead(const Run *run, uint32_t entry)
{
	return atomic_load_explicit(run_dead_word(run->page, entry), memory_order_acquire) >>
			   entry % BITMAP_WORD_BITS &
		   1;
}

/* The end of the run counts as the beginning of a key. */
static ALWAYS_INLINE bool
run_begins_key(const Run *run, uint32_t entry)
{
	const uint64_t *firsts = (const uint64_t *) (run->page + run->firsts);

	return run->firsts == 0 || entry >= run->head.count ||
		   (firsts[entry / BITMAP_WORD_BITS] >> entry % BITMAP_WORD_BITS & 1);
}

/* How many entries from this one on, as far as one word of bits goes, are live repeats of a key. */
static ALWAYS_INLINE uint32_t
run_plain_repeats(const Run *run, uint32_t entry)
{
	const uint64_t *firsts = (const uint64_t *) (run->page + run->firsts);
	uint64_t others = firsts[entry / BITMAP_WORD_BITS] | *run_dead_word(run->page, entry) |
					  UINT64_C(1) << (BITMAP_WORD_BITS - 1);
	uint32_t count = (uint32_t) __builtin_ctzll(others >> entry % BITMAP_WORD_BITS);

	return count < run->head.count - entry ? count : run->head.count - entry;
}

extern uint32_t run_select_first(const Run *run, uint32_t key);

/* The point before a key's first entry.  The key may be key_count, for the end. */
static ALWAYS_INLINE RunPoint
run_before_key(const Run *run, uint32_t key)
{
	return (RunPoint){run->firsts == 0 ? key : run_select_first(run, key), key};
}

/* Decodes a key's body into room for BODY_WORDS.  Returns false on damage. */
extern bool run_decode_body(const Tree *tree, const Run *run, uint32_t key, uint64_t *room,
							const void **body);

/* Fills in a key's prefix and body, but not its tail. */
static ALWAYS_INLINE bool
run_read_key(const Tree *tree, const Run *run, uint32_t number, uint64_t *room, B3Key *key)
{
	if (UNLIKELY(number >= run->head.key_count))
		return false;
	key->prefix = run_prefix(run, number);
	key->body = NULL;
	return run->head.body_form == BODIES_NONE ||
		   run_decode_body(tree, run, number, room, &key->body);
}

/* The first key whose prefix is at least this.  As in node_side(), we must not branch on a key. */
static ALWAYS_INLINE uint32_t
run_find_prefix(const Run *run, uint64_t prefix)
{
	uint32_t width = run->head.prefix_width;
	uint64_t distance = prefix - run->head.prefix_base;
	uint32_t first = 0;
	uint32_t left = run->head.key_count;

	if (prefix <= run->head.prefix_base || left == 0)
		return 0;
	for (uint32_t half; (half = left / 2) > 0; left -= half)
		first += half & -(uint32_t) (run_field(run, run->prefixes + (first + half) * width, width) <
									 distance);
	return first + (run_field(run, run->prefixes + first * width, width) < distance);
}

/* run_seek() among the keys that have the place's prefix, of which "first" is the first. */
extern bool run_break_tie(const Tree *tree, const Run *run, const B3Place *place, uint32_t first,
						  uint64_t *room, RunPoint *point);

/* Finds a place among all entries, dead ones too.  Returns false on damage. */
static ALWAYS_INLINE bool
run_seek(const Tree *tree, const Run *run, const B3Place *place, uint64_t *room, RunPoint *point)
{
	uint32_t key = run_find_prefix(run, place->key.prefix);

	if (key < run->head.key_count && run_prefix(run, key) == place->key.prefix)
	{
		if (place->compare != NULL || run->firsts != 0 ||
			(key + 1 < run->head.key_count && run_prefix(run, key + 1) == place->key.prefix))
			return run_break_tie(tree, run, place, key, room, point);
		key += run_tail(run, key) < place->key.tail;
	}
	*point = run_before_key(run, key);
	return true;
}

extern uint32_t run_count_dead(const Run *run);

#endif
