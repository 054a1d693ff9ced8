/*
 * Simulated persistent memory behind the flush layer.
 *
 * A store is durable once its line has been flushed and the same process has fenced.  Until then
 * the cache may write the line back at any time, or lose it.  Lines are kept or lost whole.
 */
#ifndef PMACCEL_TEST_MEDIUM_H
#define PMACCEL_TEST_MEDIUM_H

#include "support.h"

#define MEDIUM_PROCESSES 2
#define MAX_SITES 128

/* A place in the source that flushes, or one that fences. */
typedef struct Site
{
	const char *where;
	bool is_fence;
} Site;

/* Called with the bytes that a power cut could leave of the pool's used part. */
typedef void (*ImageVisitor)(const char *image, size_t size);

/* Takes the pool as durable, and from now on shows images just before each fence takes effect. */
extern void medium_attach(const Pool *pool, const Site *omitted, ImageVisitor visit);
extern void medium_detach(void);
extern const Flusher *medium_flusher(int process);

/* Shows the image in which all that is not durable is lost. */
extern void medium_cut_power(void);

/* How many lines the process has flushed but not yet fenced. */
extern size_t medium_unfenced(int process);

/* The sites that were reached since the attach. */
extern int medium_sites(const Site **sites);

extern bool site_equal(const Site *a, const Site *b);

#endif
