/*
 * Lists of rows with the fingerprints of their entries, which are compared with the table.
 */
#ifndef PMACCEL_ROW_NOTES_H
#define PMACCEL_ROW_NOTES_H

#include "pmem/ghost_ring.h"

/* Puts them in the order of the table. */
extern void row_notes_sort(GhostSlot *notes, size_t count);

#endif
