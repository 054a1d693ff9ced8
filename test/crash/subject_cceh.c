/*
 * CCEH, with hashes that split segments, that repeat, and that no split can part.
 */
#include "cceh_keys.h"
#include "subject.h"

SUBJECT(cceh_random, &cceh_ops, &hashes_random, 400, hashed_entry, hashed_build, hashed_search)
SUBJECT(cceh_repeated, &cceh_ops, &hashes_repeated, 300, hashed_entry, hashed_build, hashed_search)
SUBJECT(cceh_colliding, &cceh_ops, &hashes_colliding, 500, hashed_entry, hashed_build,
		hashed_search)
