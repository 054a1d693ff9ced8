/*
 * The search paths under which an index's functions are evaluated outside CREATE INDEX.
 *
 * A function's body may name other objects without their schemas.  A recovery or rebuild must find
 * the same objects as the index's build did, although any role or a worker may be running it.  It
 * cannot use the session's path, or any writer could choose code that runs as the table's owner.
 */
#ifndef PMACCEL_SEARCH_PATH_H
#define PMACCEL_SEARCH_PATH_H

#include "utils/rel.h"

extern void search_path_init(void);

/* For a build: the path to record in the metapage, or an empty one. */
extern const char *search_path_of_creator(Relation index);

/* The path that the index's build used, as far as it is known. */
extern char *search_path_of_build(Relation index);

/*
 * The path to try when a name is missing from that one.  It adds the schemas that the owner's
 * sessions see, and those of the index and its functions.
 */
extern char *search_path_widened(Relation heap, Relation index);

#endif
