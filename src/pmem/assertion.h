/*
 * CORE_ASSERT(), which stands in for PostgreSQL's Assert() in the folders that include no
 * PostgreSQL header.  It works in C, C++ and CUDA, kernels included.
 *
 * The Makefiles define CORE_ASSERT_CHECKING for the unit and crash tests, and for a server that
 * was configured with --enable-cassert.  Without it a condition is compiled but never evaluated,
 * so it costs nothing and must have no side effects.
 *
 * Assert only what a bug in this program could make false.  A pool's bytes may be damaged, so code
 * that finds something impossible in them returns POOL_DAMAGED instead.
 */
#ifndef PMACCEL_ASSERTION_H
#define PMACCEL_ASSERTION_H

#if !defined(CORE_ASSERT_CHECKING)

/* sizeof keeps the compiler from calling a variable unused when only an assertion reads it. */
#define CORE_ASSERT(condition) ((void) sizeof((condition) ? 1 : 0))

#elif defined(__CUDA_ARCH__)

/* A kernel cannot call abort().  CUDA's assert() prints the condition and fails the launch. */
#include <assert.h>
#define CORE_ASSERT(condition) assert(condition)

#else

#include <stdio.h>
#include <stdlib.h>

/* The words are those of PostgreSQL's own message, so one search of a server's log finds both. */
__attribute__((cold, noreturn)) static inline void
core_assertion_failed(const char *condition, const char *file, int line)
{
	(void) fprintf(stderr, "TRAP: failed Assert(\"%s\"), File: \"%s\", Line: %d\n", condition, file,
				   line);
	abort();
}

#define CORE_ASSERT(condition)                                                                     \
	((condition) ? (void) 0 : core_assertion_failed(#condition, __FILE__, __LINE__))

#endif

#endif
