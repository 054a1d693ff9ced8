/*
 * Copies of one pool from many moments of its life, most of them in the middle of an operation.
 * test_fuzz.c mixes their pages, as a power cut does to an ordinary file.
 */
#ifndef PMACCEL_TEST_HISTORY_H
#define PMACCEL_TEST_HISTORY_H

#include "subject.h"

#define MAX_MOMENTS 128

typedef struct Moment
{
	char *bytes;
	size_t size;
	RowId last_row;
} Moment;

typedef struct History
{
	int count;
	Moment moments[MAX_MOMENTS];
} History;

extern History history_record(const Subject *subject);
extern void history_release(History *history);

/* Writes one moment to the sample's file, with some pages from earlier ones.  Gives its last row.
 */
extern RowId history_write_mixture(const History *history);

#endif
