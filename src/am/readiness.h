/*
 * Brings a pool into the state that its user needs.
 */
#ifndef PMACCEL_READINESS_H
#define PMACCEL_READINESS_H

#include "am/handle.h"

/* Recovers or rebuilds the pool if need be, or waits for whoever is doing so. */
extern void make_ready(IndexHandle *handle, Relation index);

/* Makes a pool dirty, if it is ready.  It may be clean again when the caller enters an epoch. */
extern bool make_writable(IndexHandle *handle, Relation index);

/* Makes a ready pool clean, unless it turns out to be busy. */
extern void make_clean(IndexHandle *handle, Relation index);

#endif
