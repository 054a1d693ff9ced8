/*
 * Finds the oldest tick that any process announces, for the allocator and pool_await_readers(). See
 * epoch.h.
 */
#include "pmem/epoch.h"

uint64_t
epoch_horizon(EpochTable *table, uint32_t tag)
{
	uint64_t now = atomic_load(&table->clock);
	int32_t oldest = 0;

	/* A slot has only the low half of the clock, so we compare ages, as with transaction IDs. */
	for (int i = 0; i < table->slot_count; i++)
	{
		uint64_t announced = atomic_load(&table->slots[i].announced);
		int32_t age = (int32_t) ((uint32_t) now - (uint32_t) announced);

		if (announced >> 32 == tag && age > oldest)
			oldest = age;
	}
	return now - (uint64_t) oldest;
}
