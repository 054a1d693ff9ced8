/*
 * Lets the planner use an fbrtree index for ST_Intersects(), ST_DWithin() and their like.
 */
#ifndef PMACCEL_POSTGIS_PATHS_H
#define PMACCEL_POSTGIS_PATHS_H

/* _PG_init() calls this. */
extern void postgis_paths_init(void);

#endif
