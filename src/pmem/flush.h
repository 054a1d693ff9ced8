/*
 * The one layer through which stores to persistent memory are made durable.  Structures reach it
 * through pool_flush() and pool_fence().  The power-loss simulator in test/crash puts a Flusher of
 * its own in its place, to learn what a power cut could leave.
 */
#ifndef PMACCEL_FLUSH_H
#define PMACCEL_FLUSH_H

#include <stddef.h>

#define CACHE_LINE 64

/* "site" is the file and line that asked, so that the simulator can leave one out. */
typedef struct Flusher Flusher;
struct Flusher
{
	/* Starts writing back every cache line that the range touches. */
	void (*flush)(const Flusher *self, const void *address, size_t size, const char *site);
	/* Returns once all lines flushed so far are durable. */
	void (*fence)(const Flusher *self, const char *site);
};

#define FLUSH_QUOTE(x) #x
#define FLUSH_SITE_AT(line) __FILE__ ":" FLUSH_QUOTE(line)
#define FLUSH_SITE FLUSH_SITE_AT(__LINE__)

/* Flushes with the best instruction that this CPU has. */
extern const Flusher cpu_flusher;

#endif
