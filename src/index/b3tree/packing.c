/*
 * Measures and writes packed runs; see packing.h.
 */
#include "index/b3tree/packing.h"

#define BYTE_BITS 8
#define WORD_BYTES ((uint32_t) sizeof(uint64_t))

void
packing_add_body(Packing *packing, const void *body)
{
	const uint64_t *words = body;
	uint32_t size = b3_body_size(body);
	uint32_t count = size / WORD_BYTES;

	if (packing->body_count++ == 0)
		packing->first_size = size;
	packing->sizes_vary |= size != packing->first_size;
	packing->body_bytes += size;
	if (packing->is_plain)
		return;
	count = count < RUN_MAX_TEMPLATE_WORDS ? count : RUN_MAX_TEMPLATE_WORDS;
	for (; packing->words < count; packing->words++)
	{
		packing->model[packing->words] = words[packing->words];
		packing->varying[packing->words] = 0;
		packing->having[packing->words] = 0;
	}
	for (uint32_t i = 0; i < count; i++)
	{
		packing->varying[i] |= words[i] ^ packing->model[i];
		packing->having[i]++;
	}
}

/* How many low bytes hold a number. */
static inline uint32_t
width_of(uint64_t value)
{
	return value == 0 ? 0 : WORD_BYTES - (uint32_t) __builtin_clzll(value) / BYTE_BITS;
}

typedef struct Span
{
	uint32_t first;
	uint32_t width;
} Span;

static inline uint32_t
bare_keys(const Packing *packing)
{
	return packing->key_count - packing->body_count;
}

/* The bytes of a word from the first to the last that vary.  A key without a body has word 0. */
static inline Span
span_of(const Packing *packing, uint32_t word)
{
	uint64_t varying =
		packing->varying[word] | (word == 0 && bare_keys(packing) > 0 ? packing->model[0] : 0);
	uint32_t first = varying == 0 ? 0 : (uint32_t) __builtin_ctzll(varying) / BYTE_BITS;

	return (Span){first, width_of(varying) - first};
}

static uint32_t
stored_body_bytes(const Packing *packing)
{
	uint32_t bytes = packing->body_bytes + bare_keys(packing) * WORD_BYTES;

	for (uint32_t word = 0; word < packing->words; word++)
		bytes -= (word == 0 ? packing->key_count : packing->having[word]) *
				 (WORD_BYTES - span_of(packing, word).width);
	return bytes;
}

/* Fills in all but the run's page and end, and returns that end. */
static ALWAYS_INLINE uint32_t
plan_run(const Packing *packing, Run *run)
{
	bool is_plain = packing->is_plain;
	uint32_t stored = 0;

	run->head = (RunHead){
		.prefix_base = packing->least_prefix,
		.tail_base = packing->least_tail,
		.count = (uint16_t) packing->count,
		.key_count = (uint16_t) packing->key_count,
		.prefix_width =
			is_plain ? WORD_BYTES : width_of(packing->greatest_prefix - packing->least_prefix),
		.tail_width =
			is_plain ? TAIL_BYTES : width_of(packing->greatest_tail - packing->least_tail),
		.template_words = (uint8_t) packing->words,
		.is_plain = is_plain,
	};
	if (packing->body_count > 0)
	{
		stored = stored_body_bytes(packing);
		run->head.body_form =
			packing->sizes_vary || bare_keys(packing) > 0 ? BODIES_VARIED : BODIES_ALIKE;
		run->head.stride = (uint16_t) (stored / packing->key_count);
	}
	run_lay_out(run);
	return (run->bodies + stored + RUN_SLACK + LEAF_ALIGNMENT - 1) & -(uint32_t) LEAF_ALIGNMENT;
}

uint32_t
packing_weight(const Packing *packing)
{
	uint32_t by_count = packing->count * RUN_LEAST_ENTRY_BYTES;
	uint32_t by_bodies = (packing->body_bytes + RUN_MOST_COMPRESSION - 1) / RUN_MOST_COMPRESSION;
	uint32_t floor = by_count > by_bodies ? by_count : by_bodies;
	Run run;
	uint32_t end = plan_run(packing, &run);

	return end > floor ? end : floor;
}

/*
 * Stores a whole word, and returns the place after its low bytes.  So the parts of a run must be
 * written in their order.
 */
static ALWAYS_INLINE char *
put_field(char *to, uint64_t value, uint32_t width)
{
	memcpy(to, &value, sizeof(value));
	return to + width;
}

static void
write_template(const Packing *packing, const Run *run, char *page, Span *spans)
{
	for (uint32_t word = 0; word < packing->words; word++)
	{
		Span span = spans[word] = span_of(packing, word);

		((uint64_t *) (page + run->template))[word] =
			packing->model[word] & ~(run_byte_masks[span.width] << span.first * BYTE_BITS);
		page[run->spans + word] = (char) (span.first << SPAN_WIDTH_BITS | span.width);
	}
}

/* Lists the first entry of each key.  Returns false if there are more keys than were measured. */
static bool
write_firsts(const Run *run, char *page, const B3Key *keys, uint16_t *entries)
{
	uint64_t *firsts = (uint64_t *) (page + run->firsts);
	uint32_t found = 0;

	for (uint32_t i = 0; i < run->head.count; i++)
	{
		if (run->firsts != 0 && i > 0 && keys_are_identical(&keys[i - 1], &keys[i]))
			continue;
		if (run->firsts != 0)
			firsts[i / BITMAP_WORD_BITS] |= UINT64_C(1) << i % BITMAP_WORD_BITS;
		entries[found++] = (uint16_t) i;
	}
	return found == run->head.key_count;
}

/*
 * A body may lie in a page, which damage can change under us.  So this makes sure of its room, and
 * returns NULL if that does not do.
 */
static char *
write_body(const Run *run, const Span *spans, const void *body, char *to, const char *limit)
{
	const uint64_t nothing = 0;
	const uint64_t *words = body != NULL ? body : &nothing;
	uint32_t count = body != NULL ? b3_body_size(body) / WORD_BYTES : 1;
	uint32_t done = 0;

	for (; done < count && done < run->head.template_words && to <= limit; done++)
		to = put_field(to, words[done] >> spans[done].first * BYTE_BITS, spans[done].width);
	if (to + (count - done) * WORD_BYTES > limit)
		return NULL;
	if (done < count)
		memcpy(to, words + done, (count - done) * WORD_BYTES);
	return to + (count - done) * WORD_BYTES;
}

static bool
write_run(const Packing *packing, const Run *run, char *page, const B3Key *keys)
{
	const RunHead head = run->head;
	uint16_t firsts[RUN_MAX_ENTRIES];
	Span spans[RUN_MAX_TEMPLATE_WORDS];
	char *to = page + run->prefixes;

	memcpy(page + sizeof(Page), &head, sizeof(head));
	memset(page + RUN_DEAD_BITS, 0, run->template - RUN_DEAD_BITS);
	if (!write_firsts(run, page, keys, firsts))
		return false;
	write_template(packing, run, page, spans);
	for (uint32_t i = 0; i < head.key_count; i++)
		to = put_field(to, keys[firsts[i]].prefix - head.prefix_base, head.prefix_width);
	for (uint32_t i = 0; i < head.count; i++)
		to = put_field(to, keys[i].tail - head.tail_base, head.tail_width);
	to = page + run->bodies;
	for (uint32_t i = 0; head.body_form != BODIES_NONE && to != NULL && i < head.key_count; i++)
	{
		uint16_t start = (uint16_t) (to - page - run->bodies);

		if (head.body_form == BODIES_VARIED)
			memcpy(page + run->starts + i * sizeof(start), &start, sizeof(start));
		to = write_body(run, spans, keys[firsts[i]].body, to, page + head.end - RUN_SLACK);
	}
	return to != NULL;
}

PoolStatus
packing_write(const Tree *tree, PoolOffset offset, const Packing *packing, const B3Key *keys)
{
	Page *page = pool_at(tree->pool, offset, tree->page_size);
	Run run;
	uint32_t end = plan_run(packing, &run);

	run.head.end = (uint16_t) end;
	if (packing_weight(packing) > tree->page_size || !write_run(packing, &run, (char *) page, keys))
		return pool_fail(tree->pool, POOL_DAMAGED, "a leaf's entries do not fit it");
	atomic_init(&page->root, 0);
	atomic_init(&page->used, run.head.end);
	atomic_init(&page->retired, false);
	page->level = 0;
	pool_flush(tree->pool, page, run.head.end);
	return POOL_OK;
}
