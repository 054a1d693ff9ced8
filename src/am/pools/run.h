/*
 * Runs of the server.  One lasts from a start, or a restart after a crash, to the next.
 */
#ifndef PMACCEL_RUN_H
#define PMACCEL_RUN_H

/* Set by the postmaster, and inherited by its children. */
typedef struct ServerRun
{
	uint64 id; /* random, so that a restored data directory never repeats one */

	/* A hash of pg_control as the clean shutdown before this run left it, or zero. */
	uint64 last_shutdown;
} ServerRun;

extern ServerRun this_run;

/* Call after shared_init(), whose shared memory a run begins with. */
extern void run_init(void);

#endif
