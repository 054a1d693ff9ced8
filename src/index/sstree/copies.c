/*
 * A sample tells which vectors are frequent, so that a tree without any pays for little else.  A
 * vector that the sample misses has few copies, and each then gets a code of its own.
 */
#include "index/sstree/copies.h"

#include <stdlib.h>

#include "index/sstree/chain.h"

/* One member in this many is sampled, and a vector that is met so often there is frequent. */
#define SAMPLE_RATIO 24
#define LEAST_SAMPLED_COPIES 2

/* A member of the sample, or a frequent vector. */
typedef struct Hashed
{
	uint64_t hash;
	Member member;
} Hashed;

static int
compare_words(uint64_t a, uint64_t b)
{
	return (a > b) - (a < b);
}

static int
compare_hashes(const void *a, const void *b)
{
	return compare_words(((const Hashed *) a)->hash, ((const Hashed *) b)->hash);
}

static int
compare_rows(const void *a, const void *b)
{
	return compare_words((*(const Member *) a)->word & RECORD_ROW_MASK,
						 (*(const Member *) b)->word & RECORD_ROW_MASK);
}

static int
compare_groups(const void *a, const void *b)
{
	return compare_words((uintptr_t) ((const CopyGroup *) a)->first,
						 (uintptr_t) ((const CopyGroup *) b)->first);
}

static Hashed
hashed(Member member, uint32_t size)
{
	return (Hashed){mix_bytes(0, member->body, size), member};
}

/* Draws the sample, leaves the frequent vectors at its start by hash, and counts them. */
static uint32_t
find_frequent(const PoolHost *host, const Member *members, uint32_t size, Hashed *sample,
			  uint32_t sample_count)
{
	uint32_t frequent = 0;
	uint32_t run = 0;

	for (size_t i = 0; i < sample_count; i++)
	{
		if (i % RECORDS_BETWEEN_PAUSES == 0)
			host->check_interrupts();
		sample[i] = hashed(members[i * SAMPLE_RATIO + mix_word(i) % SAMPLE_RATIO], size);
	}
	qsort(sample, sample_count, sizeof(Hashed), compare_hashes);
	for (uint32_t i = 0; i < sample_count; i++)
	{
		run = i > 0 && sample[i].hash == sample[i - 1].hash ? run + 1 : 1;
		if (run == LEAST_SAMPLED_COPIES)
			sample[frequent++] = sample[i];
	}
	return frequent;
}

/*
 * Copies the members to "sorted": first those that equal no frequent vector, and then the copies of
 * each that is.  Sets where each of these classes ends.
 */
static void
sort_by_class(const PoolHost *host, const Member *members, uint32_t count, uint32_t size,
			  const Hashed *frequent, uint32_t frequent_count, Member *sorted, uint32_t *ends)
{
	uint32_t *classes = host->allocate(count * sizeof(uint32_t));
	uint32_t start = 0;

	memset(ends, 0, (frequent_count + 1) * sizeof(uint32_t));
	for (uint32_t i = 0; i < count; i++)
	{
		Hashed key = hashed(members[i], size);
		const Hashed *like = bsearch(&key, frequent, frequent_count, sizeof(key), compare_hashes);
		bool is_copy = like != NULL && memcmp(like->member->body, members[i]->body, size) == 0;

		if (i % RECORDS_BETWEEN_PAUSES == 0)
			host->check_interrupts();
		classes[i] = is_copy ? like - frequent + 1 : 0;
		ends[classes[i]]++;
	}
	for (uint32_t i = 0; i <= frequent_count; i++)
	{
		start += ends[i];
		ends[i] = start - ends[i];
	}
	for (uint32_t i = 0; i < count; i++)
		sorted[ends[classes[i]]++] = members[i];
	host->release(classes);
}

void
ss_copies_order(Copies *copies)
{
	qsort(copies->groups, copies->group_count, sizeof(CopyGroup), compare_groups);
}

/* Cuts the classes into groups, and writes the members back. */
static Copies
make_groups(const PoolHost *host, Member *sorted, const uint32_t *ends, uint32_t frequent_count,
			Member *members)
{
	Member *others = members + ends[frequent_count];
	size_t most_groups = frequent_count + ends[frequent_count] / MOST_COPIES;
	Copies copies = {ends[0], 0, host->allocate(most_groups * sizeof(CopyGroup))};

	memcpy(members, sorted, ends[0] * sizeof(Member));
	for (uint32_t i = 0; i < frequent_count; i++)
		for (uint32_t first = ends[i]; first < ends[i + 1]; first += MOST_COPIES)
		{
			uint32_t count = ends[i + 1] - first < MOST_COPIES ? ends[i + 1] - first : MOST_COPIES;

			host->check_interrupts();
			qsort(sorted + first, count, sizeof(Member), compare_rows);
			others -= count - 1;
			memcpy(others, sorted + first + 1, (count - 1) * sizeof(Member));
			members[copies.distinct++] = sorted[first];
			copies.groups[copies.group_count++] = (CopyGroup){sorted[first], others, count - 1};
		}
	ss_copies_order(&copies);
	return copies;
}

Copies
ss_copies_find(const PoolHost *host, Member *members, uint32_t count, uint32_t size)
{
	uint32_t sample_count = count / SAMPLE_RATIO;
	Hashed *sample = host->allocate((sample_count + 1) * sizeof(Hashed));
	uint32_t frequent_count = find_frequent(host, members, size, sample, sample_count);
	Copies copies = {.distinct = count};

	if (frequent_count > 0)
	{
		Member *sorted = host->allocate(count * sizeof(Member));
		uint32_t *ends = host->allocate((frequent_count + 1) * sizeof(uint32_t));

		sort_by_class(host, members, count, size, sample, frequent_count, sorted, ends);
		copies = make_groups(host, sorted, ends, frequent_count, members);
		host->release(ends);
		host->release(sorted);
	}
	host->release(sample);
	return copies;
}

const CopyGroup *
ss_copies_of(const Copies *copies, Member member)
{
	if (copies->group_count == 0)
		return NULL;
	return bsearch(&(CopyGroup){.first = member}, copies->groups, copies->group_count,
				   sizeof(CopyGroup), compare_groups);
}

void
ss_copies_release(const PoolHost *host, const Copies *copies)
{
	if (copies->groups != NULL)
		host->release(copies->groups);
}
