/*
 * Keeps a pool's pages out of large folios, so that a small change makes a small write.
 *
 * Linux holds a file that was read or copied in order in folios of up to 2 MB.  A store through a
 * mapping dirties its whole folio, and all of that goes to disk.  Our own scans of a cold pool
 * bring such folios about, and so does any program that reads the file.  We let both happen, since
 * that is the fastest way to read, and split the folios as we come to them.
 *
 * A split needs system calls, so only a *wary* process tries it: pool_at() then takes its slow
 * path, and splits the folio under each range before it hands the range out.  A process is wary for
 * a few ranges when it has a reason to suspect large folios, and stays so for as long as it or
 * another finds some.  Readers take part, because the kernel does not split a folio that a second
 * process has mapped.  Nor does it split a dirty one.
 *
 * MADV_RANDOM would prevent only the folios of our own making.  It would also make the kernel
 * ignore our use of the pages when it chooses which to evict.
 */
#ifndef PMACCEL_FOLIOS_H
#define PMACCEL_FOLIOS_H

#include <stdbool.h>
#include <stdint.h>

/* So many ranges reach past a structure's upper levels, to a leaf or two. */
#define FOLIO_GLANCE 12

/* For each step of a walk, which begins with a descent to its next leaf. */
#define FOLIO_PEEK 4

/* Once large folios have shown up, it takes so many small ones in a row to end the wariness. */
#define FOLIO_SEARCH 1024

#define FOLIO_MEMORY 16

typedef struct Pool Pool;

typedef struct FaultCounts
{
	long all;
	long from_disk;
	long blocks_read; /* from disk, by faults or otherwise */
} FaultCounts;

/* One process's state for one pool. */
typedef struct FolioWatch
{
	bool is_needed;       /* false where nothing is written back */
	bool is_new;          /* its first glance is yet to come */
	uint32_t wariness;    /* the ranges left to try */
	uint32_t repeats;     /* ranges in the blocks of "recent" */
	uint32_t steps_left;  /* until the next count of page faults */
	uint32_t sighting;    /* the last PoolLive.large_folio_seen that we acted on */
	bool has_written;     /* since the last count; the host sets this */
	uint32_t disk_memory; /* counts left until we forget that the process has read a disk */
	FaultCounts faults;   /* those that are accounted for */
	uint32_t recent[FOLIO_MEMORY]; /* blocks just tried, such as the root's */
} FolioWatch;

/* Call once the pool is mapped. */
extern void folios_begin_watch(Pool *pool);

/* Makes this process wary for at least so many ranges. */
extern void folios_suspect(Pool *pool, uint32_t ranges);

/* The slow part of pool_watch_folios(). */
extern void folios_reconsider(Pool *pool);

/* For pool_at() in a wary process.  The range is mapped. */
extern void folios_split_at(Pool *pool, uint64_t offset, uint64_t size);

/* For one who has just read all of a range without pool_at(). */
extern void folios_split_read_range(const Pool *pool, uint64_t from, uint64_t to);

#endif
