/*
 * The search path that an index's metapage records: that of the session which created the index.
 * adapter_build() asks for it, and search_path.h says what it is for.
 */
#ifndef PMACCEL_CREATOR_PATH_H
#define PMACCEL_CREATOR_PATH_H

#include "utils/rel.h"

extern void creator_path_init(void);

/* For a build: the path to record, or an empty one. */
extern const char *creator_path_for_build(Relation index);

/* Whether the session's path counts as the choice of the index's owner, while "user" is current. */
extern bool session_speaks_for_owner(Relation index, Oid user);

#endif
