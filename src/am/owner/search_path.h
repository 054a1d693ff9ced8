/*
 * The search paths under which an index's functions are evaluated outside CREATE INDEX.
 *
 * A function's body may name other objects without their schemas.  A check or a repair must find
 * the same objects as the application's inserts did, although any role or a worker may be running
 * it.  It cannot use the session's path, or any writer could choose code that runs as the table's
 * owner.  Nor can it use the empty path that REINDEX has from 17: on that path, "=" on citext
 * silently means "=" on text, and a partial index would lose rows.
 */
#ifndef PMACCEL_SEARCH_PATH_H
#define PMACCEL_SEARCH_PATH_H

#include "utils/rel.h"

/* The path that the build recorded, or NULL if it recorded none. */
extern char *search_path_recorded(Relation index);

/*
 * The path to use if that one is missing, or lacks a name.  It adds the schemas that the owner's
 * sessions see.  It also adds those of the table, of the index's functions and of this session,
 * unless other roles can create objects there.
 */
extern char *search_path_widened(Relation heap, Relation index);

#endif
