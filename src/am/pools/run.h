/*
 * Runs of the server.  One lasts from a start, or a restart after a crash, to the next.  A file in
 * the data directory lists the latest, so that a pool can be placed in this directory's history.
 */
#ifndef PMACCEL_RUN_H
#define PMACCEL_RUN_H

#include "pmem/pool.h"

#define REMEMBERED_RUNS 64

/* Set by the postmaster, and inherited by its children. */
typedef struct ServerRun
{
	uint64 id;       /* random, so that a restored data directory never repeats one */
	uint64 previous; /* zero if unknown */
	uint64 boot;     /* names the page cache: this boot, and this mount of the pools */
	bool began_in_archive_recovery;
} ServerRun;

extern ServerRun this_run;

/* Call after shared_init(), whose shared memory a run begins with. */
extern void run_init(void);

/* How many runs ago this one ended with all its pools sealed, or -1 if none did. */
extern int run_sealed_age(uint64 id);

/* Control data that says the pool was written here and now. */
extern PoolControl run_control_data(const Pool *pool, PoolState state, PoolToken token);

#endif
