/*
 * Keeps indexes that are not ready from the planner.
 */
#ifndef PMACCEL_PLANNER_H
#define PMACCEL_PLANNER_H

extern void planner_init(void);

#endif
