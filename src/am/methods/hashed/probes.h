/*
 * What a scan's keys ask of a cceh or wbtree index.  scan.c calls probes_set() at each rescan.
 *
 * If every column has an equality or IS NULL condition, the result is a list of hashes to look up.
 * Otherwise it is a filter for one pass over the whole index.
 */
#ifndef PMACCEL_HASHED_PROBES_H
#define PMACCEL_HASHED_PROBES_H

#include "access/skey.h"

#include "am/methods/hashed/fields.h"

/* Ascending and distinct. */
typedef struct WordList
{
	uint64 *words; /* NULL for a column that may have any value */
	int64 count;
} WordList;

typedef struct ArgumentType ArgumentType;

typedef struct Probes
{
	const FieldLayout *layout;
	MemoryContext memory; /* lasts until the next conditions */
	ArgumentType *types;  /* one for each condition */

	bool reads_all;
	WordList hashes;                 /* unless it reads all */
	WordList traces[INDEX_MAX_KEYS]; /* if it does */
	uint64 lone_hash;
	bool is_word_lookup; /* the last conditions were one equality on a lone packed column */

	/* Can entries with and without the flag match?  Those with it always need a recheck. */
	bool wants_flagged;
	bool wants_plain;
	bool plain_needs_recheck;
} Probes;

extern void probes_begin(Probes *probes, const FieldLayout *layout, int key_count);
extern void probes_set(Probes *probes, const ScanKeyData *keys, int key_count);
extern void probes_end(Probes *probes);

extern bool probes_pass_filter(const Probes *probes, uint64 hash);

/* Of the entries that were read, may this one match? */
static inline bool
probes_want(const Probes *probes, const HashKey *key)
{
	return (b3_flag(key) ? probes->wants_flagged : probes->wants_plain) &&
		   (!probes->reads_all || probes_pass_filter(probes, key->prefix));
}

#endif
