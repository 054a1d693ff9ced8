/*
 * What the core's test programs share: a runner, checks, seeded randomness, and a host.
 */
#ifndef PMACCEL_TEST_SUPPORT_H
#define PMACCEL_TEST_SUPPORT_H

#include <stdio.h>
#include <stdlib.h>

#include "index/index_ops.h"

#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))

/*
 * Defines a test.  The runner gives each its own process, and runs those whose names hold its
 * argument, if any.  PMACCEL_SEED repeats a run, and PMACCEL_SOAK=1 lengthens it.
 */
#define TEST(name)                                                                                 \
	static void name(void);                                                                        \
	__attribute__((constructor)) static void register_##name(void)                                 \
	{                                                                                              \
		test_register(#name, name);                                                                \
	}                                                                                              \
	static void name(void)

extern void test_register(const char *name, void (*test)(void));
extern void test_fail(const char *file, int line, const char *what) __attribute__((noreturn));

#define CHECK(condition) ((condition) ? (void) 0 : test_fail(__FILE__, __LINE__, #condition))
#define CHECK_OK(pool, call)                                                                       \
	((call) == POOL_OK ? (void) 0 : test_fail(__FILE__, __LINE__, (pool)->fault))

static inline PoolStatus
test_leave(Pool *pool, PoolStatus status)
{
	pool_leave(pool);
	return status;
}

/* Makes a call inside an epoch, and is its status. */
#define IN_EPOCH(pool, call) (pool_enter(pool), test_leave(pool, call))

/* The first in an ordinary run, and the second in a soak. */
extern int test_size(int usual, int soak);

extern uint64_t test_seed;

/* From a generator for each thread, which starts at the seed in the first. */
extern void random_reseed(uint64_t seed);
extern uint64_t random_word(void);

static inline uint64_t
random_below(uint64_t limit)
{
	return random_word() % limit;
}

/* Zeroed, and never NULL. */
extern void *test_allocate(size_t size);

#define TEST_HOSTS 8

/* Hosts with one set of locks and one epoch table.  Each thread uses its own. */
extern PoolHost *test_host(int number);

/* Makes a pool under host 0, in the working directory, with at least "size" mapped. */
extern void test_pool_create(Pool *pool, const char *name, uint64_t size);

/* Stands in for a full disk: no file of this process grows past the size.  UINT64_MAX lifts it. */
extern void test_limit_file_size(uint64_t size);

/* Another host's view of the same mapping.  Do not close it, nor let the pool outgrow its size. */
extern Pool test_pool_view(const Pool *pool, int host);

/* Runs the structure's verifier and the allocator's, in an epoch.  Gives the bytes leaked. */
extern PoolStatus test_verify(const IndexOps *ops, PoolIndex *index, EntryVisitor visit,
							  void *context, uint64_t *leaked);

/* Recovers a structure after a crash, and frees what it does not use, in an epoch. */
extern PoolStatus test_recover(const IndexOps *ops, PoolIndex *index);

/* Seals a pool that nobody else is using. */
extern void test_seal(Pool *pool);

/* Does to a sealed pool what a new run of the server does. */
extern void test_open_seal(Pool *pool);

#endif
