/*
 * Brings a pool into the state that its user needs.
 */
#ifndef PMACCEL_READINESS_H
#define PMACCEL_READINESS_H

#include "am/handle.h"

/* Has the pool recovered or rebuilt if need be: by a worker if possible, or else by this process.
 */
extern void make_ready(IndexHandle *handle, Relation index);

/* The same, but it never does the work itself, so the pool may still not be ready. */
extern void make_ready_by_worker(IndexHandle *handle, Relation index);

/* Makes a pool dirty, if it is ready.  It may be clean again when the caller enters an epoch. */
extern bool make_writable(IndexHandle *handle, Relation index);

/* Makes a ready pool clean, unless it turns out to be busy.  Needs the maintenance lock. */
extern void make_clean(IndexHandle *handle, Relation index);

#endif
