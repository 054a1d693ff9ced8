/*
 * How a Nearest Search node (am/methods/nearest) steers the sstree scans below it.  scan.c finds
 * the pacer in its first ORDER BY key, which is all that the executor passes from a plan to a scan.
 */
#ifndef PMACCEL_SSTREE_PACER_H
#define PMACCEL_SSTREE_PACER_H

#include "access/skey.h"

/* One of the flags that ScanKeyData leaves to access methods. */
#define SK_SSTREE_PACED 0x00010000

typedef struct Pacer
{
	double miss_rate; /* see SstreeScan */
	double expected;  /* entries that a scan will have to return, by the planner; zero if unknown */
	double progress;  /* the share of the LIMIT that has been found; zero without one */
	uint32 vector_size; /* the scan sets this */

	/*
	 * Unless NULL, a scan calls this outside any epoch before it does about so much work, and ends
	 * at once if the answer is false.  The call may run another plan, with other scans.
	 */
	bool (*may_spend)(struct Pacer *pacer, double nanoseconds);
} Pacer;

/* A scan never calls the key's function, so its fn_extra is free. */
static inline void
pacer_attach(Pacer *pacer, ScanKey first_order)
{
	first_order->sk_flags |= SK_SSTREE_PACED;
	first_order->sk_func.fn_extra = pacer;
}

static inline Pacer *
pacer_of(const ScanKeyData *first_order)
{
	return (first_order->sk_flags & SK_SSTREE_PACED) != 0 ? first_order->sk_func.fn_extra : NULL;
}

#endif
