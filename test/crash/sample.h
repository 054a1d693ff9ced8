/*
 * A pool of one subject, with built, inserted and swept entries, kept in memory so that
 * test_fuzz.c and test_verifiers.c can write it out again and again with different damage.
 */
#ifndef PMACCEL_TEST_SAMPLE_H
#define PMACCEL_TEST_SAMPLE_H

#include "subject.h"

/* The file in the working directory that a sample is written to. */
#define SAMPLE_FILE "pool"

/* The share of a sample's rows that were swept, as row_is_swept() chooses them. */
#define SAMPLE_SWEPT_PERCENT 40

typedef struct Sample
{
	const Subject *subject;
	char *bytes;
	size_t size;
	RowId last_row;
	uint64_t digest;
} Sample;

/* The caller frees the bytes. */
extern Sample sample_make(const Subject *subject);
extern void sample_write(const char *bytes, size_t size);

/* Inserts a row's entry, and tidies the structure if the insert asks for that. */
extern PoolStatus insert_row(const Subject *subject, PoolIndex *index, RowId row);

/* What an entry adds to a digest of a set of entries, which is the sum of these. */
extern uint64_t entry_digest(const IndexEntry *entry);

/* The digest of the subject's entries for some rows, less those that row_is_swept() chooses. */
extern uint64_t digest_of_rows(const Subject *subject, RowId first, RowId last, int swept_percent);

/* Runs the verifiers, and computes the digest of the entries that they find. */
extern PoolStatus verify_and_digest(const Subject *subject, PoolIndex *index, uint64_t *digest);

#endif
