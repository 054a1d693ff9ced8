/*
 * Measures sorted entries as a packed run, and writes a leaf that has them in one; see run.h.
 * Private to this folder.
 *
 * Sizes do not add up.  One more entry can widen every field, or spoil the template.
 */
#ifndef PMACCEL_B3TREE_PACKING_H
#define PMACCEL_B3TREE_PACKING_H

#include "index/b3tree/run.h"

/* What the entries added so far have in common. */
typedef struct Packing
{
	bool is_plain;
	uint32_t count;
	uint32_t key_count;
	B3Key last; /* its body must stay in place until the next entry is added */
	uint64_t least_prefix;
	uint64_t greatest_prefix;
	uint64_t least_tail;
	uint64_t greatest_tail;

	/* Of the keys that have bodies. */
	uint32_t body_count;
	uint32_t body_bytes;
	uint32_t first_size;
	bool sizes_vary;

	/* For each of their first words: one body's, the bits in which others differ, and how many. */
	uint32_t words;
	uint64_t model[RUN_MAX_TEMPLATE_WORDS];
	uint64_t varying[RUN_MAX_TEMPLATE_WORDS];
	uint32_t having[RUN_MAX_TEMPLATE_WORDS];
} Packing;

static inline void
packing_begin(Packing *packing, bool is_plain)
{
	memset(packing, 0, offsetof(Packing, model));
	packing->is_plain = is_plain;
	packing->least_prefix = packing->least_tail = UINT64_MAX;
}

extern void packing_add_body(Packing *packing, const void *body);

/* Returns false if the entry shares the key of the one before. */
static ALWAYS_INLINE bool
packing_add(Packing *packing, const B3Key *key)
{
	bool is_new =
		packing->count++ == 0 || packing->is_plain || !keys_are_identical(&packing->last, key);

	packing->least_tail = key->tail < packing->least_tail ? key->tail : packing->least_tail;
	packing->greatest_tail =
		key->tail > packing->greatest_tail ? key->tail : packing->greatest_tail;
	if (!is_new)
		return false;
	packing->last = *key;
	packing->key_count++;
	packing->least_prefix =
		key->prefix < packing->least_prefix ? key->prefix : packing->least_prefix;
	packing->greatest_prefix =
		key->prefix > packing->greatest_prefix ? key->prefix : packing->greatest_prefix;
	if (key->body != NULL)
		packing_add_body(packing, key->body);
	return true;
}

static inline void
packing_measure(Packing *packing, bool is_plain, const B3Key *keys, uint32_t count)
{
	packing_begin(packing, is_plain);
	for (uint32_t i = 0; i < count; i++)
		packing_add(packing, &keys[i]);
}

/*
 * The least size of a page that can take the entries.  That is more than their bytes if they
 * compress beyond RUN_LEAST_ENTRY_BYTES or RUN_MOST_COMPRESSION.
 */
extern uint32_t packing_weight(const Packing *packing);

/* Fills a newly allocated page with the entries that were measured.  Flushed, but not fenced. */
extern PoolStatus packing_write(const Tree *tree, PoolOffset offset, const Packing *packing,
								const B3Key *keys);

#endif
