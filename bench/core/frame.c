/*
 * Clock, options and output for the benchmarks of the core.
 */
#include "frame.h"

#include <stdarg.h>
#include <time.h>

uint64_t
bench_rows(uint64_t usual)
{
	const char *setting = getenv("PMACCEL_ROWS");

	return setting != NULL ? strtoull(setting, NULL, 10) : usual;
}

double
bench_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double) now.tv_sec + (double) now.tv_nsec / 1e9;
}

void
bench_report(const char *what, const char *format, ...)
{
	va_list arguments;

	printf("  %-56s  ", what);
	va_start(arguments, format);
	(void) vprintf(format, arguments);
	va_end(arguments);
	printf("\n");
	(void) fflush(stdout);
}

void
bench_insert(const IndexOps *ops, PoolIndex *index, const IndexEntry *entry)
{
	pool_enter(index->pool);
	CHECK_OK(index->pool, ops->insert(index, entry));
	pool_leave(index->pool);
}

int
bench_compare_doubles(const void *a, const void *b)
{
	return (*(const double *) a > *(const double *) b) -
		   (*(const double *) a < *(const double *) b);
}

static void
count_lines(const Flusher *self, const void *address, size_t size, const char *site)
{
	((FlushCounter *) self)->lines +=
		((uintptr_t) address % CACHE_LINE + size + CACHE_LINE - 1) / CACHE_LINE;
}

static void
count_fence(const Flusher *self, const char *site)
{
	((FlushCounter *) self)->fences++;
}

FlushCounter
bench_flush_counter(void)
{
	return (FlushCounter){.flusher = {count_lines, count_fence}};
}
