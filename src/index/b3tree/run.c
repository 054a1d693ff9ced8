/*
 * The slower paths of reading a packed run; see run.h.
 */
#include "index/b3tree/run.h"

#define BYTE_BITS 8
#define LOW_BYTES(count) ((UINT64_C(1) << (count) *BYTE_BITS) - 1)

const uint64_t run_byte_masks[1 << SPAN_WIDTH_BITS] = {0,
													   LOW_BYTES(1),
													   LOW_BYTES(2),
													   LOW_BYTES(3),
													   LOW_BYTES(4),
													   LOW_BYTES(5),
													   LOW_BYTES(6),
													   LOW_BYTES(7),
													   UINT64_MAX};

/* Where the set bit lies that has so many others below it. */
static uint32_t
select_bit(uint64_t word, uint32_t below)
{
	uint32_t skipped = 0;

	for (uint32_t half = BITMAP_WORD_BITS / 2; below >= BYTE_BITS && half >= BYTE_BITS; half /= 2)
	{
		uint32_t low = (uint32_t) __builtin_popcountll(word & ((UINT64_C(1) << half) - 1));

		if (low > below)
			continue;
		below -= low;
		skipped += half;
		word >>= half;
	}
	while (below-- > 0)
		word &= word - 1;
	return skipped + (uint32_t) __builtin_ctzll(word);
}

uint32_t
run_select_first(const Run *run, uint32_t key)
{
	const uint64_t *firsts = (const uint64_t *) (run->page + run->firsts);
	uint32_t count = run->head.count;

	for (uint32_t i = 0; i < bitmap_words(count); i++)
	{
		uint64_t word = firsts[i];
		uint32_t here = (uint32_t) __builtin_popcountll(word);

		if (key < here)
		{
			uint32_t entry = i * BITMAP_WORD_BITS + select_bit(word, key);

			return entry < count ? entry : count;
		}
		key -= here;
	}
	return count;
}

uint32_t
run_count_dead(const Run *run)
{
	uint32_t dead = 0;

	for (uint32_t entry = 0; entry < run->head.count; entry += BITMAP_WORD_BITS)
		dead += (uint32_t) __builtin_popcountll(*run_dead_word(run->page, entry));
	return dead < run->head.count ? dead : run->head.count;
}

/* Reads one word of a body at an offset, and moves the offset past it. */
static ALWAYS_INLINE uint64_t
decode_word(const Run *run, uint32_t number, uint32_t *offset)
{
	uint32_t span = (uint8_t) run->page[run->spans + number];
	uint32_t width = span & ((1U << SPAN_WIDTH_BITS) - 1);
	uint64_t stored = run_field(run, *offset, width);

	*offset += width;
	return ((const uint64_t *) (run->page + run->template))[number] |
		   stored << (span >> SPAN_WIDTH_BITS) % sizeof(uint64_t) * BYTE_BITS;
}

bool
run_decode_body(const Tree *tree, const Run *run, uint32_t key, uint64_t *room, const void **body)
{
	const RunHead *head = &run->head;
	uint32_t last_load = head->end - RUN_SLACK;
	uint32_t offset =
		run->bodies +
		(head->body_form == BODIES_VARIED
			 ? (uint32_t) run_field(run, run->starts + key * sizeof(uint16_t), sizeof(uint16_t))
			 : key * head->stride);
	uint32_t done = head->template_words > 0;
	uint32_t words;
	uint32_t size;

	if (offset > last_load)
		return false;
	room[0] = done ? decode_word(run, 0, &offset) : run_field(run, offset, sizeof(uint64_t));
	size = (uint16_t) room[0];
	words = size / sizeof(uint64_t);
	if (size % sizeof(uint64_t) != 0 || size > B3_MAX_BODY(tree->page_size))
		return false;
	for (; done < words && done < head->template_words; done++)
	{
		if (offset > last_load)
			return false;
		room[done] = decode_word(run, done, &offset);
	}
	*body = size == 0 ? NULL : room;
	if (done >= words)
		return true;
	if (offset + (words - done) * sizeof(uint64_t) > last_load)
		return false;
	memcpy(room + done, run->page + offset, (words - done) * sizeof(uint64_t));
	return b3_body_size(room) == size;
}

/* The first key after "first" that has another prefix. */
static uint32_t
end_of_tie(const Run *run, uint32_t first, uint64_t prefix)
{
	uint32_t end = first + 1;

	if (end == run->head.key_count || run_prefix(run, end) != prefix)
		return end;
	return prefix == UINT64_MAX ? run->head.key_count : run_find_prefix(run, prefix + 1);
}

static uint64_t
first_tail(const Run *run, uint32_t key)
{
	uint32_t entry = run_before_key(run, key).entry;

	return entry < run->head.count ? run_tail(run, entry) : 0;
}

/* The first entry from "low" up to "high" whose tail is at least this. */
static uint32_t
find_tail(const Run *run, uint32_t low, uint32_t high, uint64_t tail)
{
	while (low < high)
	{
		uint32_t middle = (low + high) / 2;

		if (run_tail(run, middle) < tail)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/*
 * Finds the first key whose first entry does not precede the place.  If the key before that ties
 * with the place, the place may lie among its rows.
 */
bool
run_break_tie(const Tree *tree, const Run *run, const B3Place *place, uint32_t first,
			  uint64_t *room, RunPoint *point)
{
	uint64_t base = run->head.tail_base;
	bool has_one_flag = (base ^ (base + run_byte_masks[run->head.tail_width])) >> ROW_BITS == 0;
	uint32_t low = first;
	uint32_t high = end_of_tie(run, first, place->key.prefix);
	bool ties_before = false;

	while (low < high)
	{
		uint32_t middle = (low + high) / 2;
		int order = 0;

		if (place->compare != NULL)
		{
			B3Key key = {.tail = has_one_flag ? base : first_tail(run, middle)};

			if (!run_read_key(tree, run, middle, room, &key))
				return false;
			order = b3_order(&key, place);
		}
		if (order > 0 || (order == 0 && first_tail(run, middle) >= place->key.tail))
			high = middle;
		else
		{
			low = middle + 1;
			ties_before = order == 0;
		}
	}
	*point = run_before_key(run, low);
	if (ties_before && run->firsts != 0)
	{
		uint32_t entry =
			find_tail(run, run_select_first(run, low - 1) + 1, point->entry, place->key.tail);

		if (entry < point->entry)
			*point = (RunPoint){entry, low - 1};
	}
	return true;
}
