/*
 * The power-loss simulator.
 */
#ifndef PMACCEL_TEST_SIMULATOR_H
#define PMACCEL_TEST_SIMULATOR_H

#include "medium.h"
#include "subject.h"

typedef struct Outcome
{
	char fault[512]; /* the first; empty if there was none */
	uint64_t images;
} Outcome;

/*
 * Builds, fills and sweeps the subject on simulated persistent memory, leaving out one site if
 * given.  Each image of a power cut is recovered, verified, and written to again.
 */
extern Outcome simulate(const Subject *subject, const Site *omitted, bool checks_images);

#endif
