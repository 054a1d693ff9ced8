/* A module for test_many_mappings.py.  It counts the pthread keys that a backend has left. */
#include "postgres.h"

#include <limits.h>
#include <pthread.h>

#include "fmgr.h"

PG_MODULE_MAGIC;

PG_FUNCTION_INFO_V1(free_thread_keys);

Datum
free_thread_keys(PG_FUNCTION_ARGS)
{
	pthread_key_t keys[PTHREAD_KEYS_MAX];
	int count = 0;

	while (count < PTHREAD_KEYS_MAX && pthread_key_create(&keys[count], NULL) == 0)
		count++;
	for (int i = 0; i < count; i++)
		pthread_key_delete(keys[i]);
	PG_RETURN_INT32(count);
}
