/*
 * Finding which of a batch's matches a sweep has removed, by one search of the box around them.
 */
#include "index/fbrtree/geometry.h"
#include "index/fbrtree/scratch.h"

typedef struct Recheck
{
	const PoolHost *host;
	size_t key_size;
	WordSet sought;
	WordSet found;
} Recheck;

/* The key counts too, since another row may have taken a swept one's place. */
static uint64_t
fingerprint(const Recheck *recheck, const FbrMatch *match)
{
	return mix_bytes(match->row, match->key, match->key == NULL ? 0 : recheck->key_size) | 1;
}

static void
note_found(void *context, const FbrMatch *matches, uint32_t count)
{
	Recheck *recheck = context;

	for (uint32_t i = 0; i < count; i++)
	{
		uint64_t word = fingerprint(recheck, &matches[i]);

		if (word_set_has(&recheck->sought, word))
			fbr_word_set_add(&recheck->found, recheck->host, word);
	}
}

PoolStatus
fbrtree_batch_recheck(const PoolIndex *index, FbrBatch *batch, uint32_t first)
{
	int length = fbr_key_length(index->shape);
	Recheck recheck = {.host = index->pool->host, .key_size = (size_t) length * sizeof(double)};
	FbrQuery around = {0};
	uint32_t count = first;
	PoolStatus status;

	for (int i = 0; i < length; i++)
	{
		around.least[i] = INFINITY;
		around.most[i] = -INFINITY;
	}
	for (const FbrMatch *match = batch->matches + first; match < batch->matches + batch->count;
		 match++)
	{
		fbr_word_set_add(&recheck.sought, recheck.host, fingerprint(&recheck, match));
		around.nulls |= match->key == NULL;
		around.values |= match->key != NULL;
		for (int i = 0; i < length && match->key != NULL; i++)
		{
			around.least[i] = lesser(match->key[i], around.least[i]);
			around.most[i] = greater(match->key[i], around.most[i]);
		}
	}
	status = fbrtree_search(index, &around, note_found, &recheck);
	for (uint32_t i = first; i < batch->count && status == POOL_OK; i++)
		if (word_set_has(&recheck.found, fingerprint(&recheck, &batch->matches[i])))
			batch->matches[count++] = batch->matches[i];
	batch->count = count;
	array_release(&recheck.sought.table, recheck.host);
	array_release(&recheck.found.table, recheck.host);
	return status;
}
