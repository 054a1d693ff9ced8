/*
 * Takes disk blocks for pool files.  growth.c and pool.c call this to lengthen a pool, and the
 * adapter to fill the holes of one that was copied.
 *
 * A store to a mapped page that has no disk block raises SIGBUS on a full disk, so blocks are
 * allocated beforehand.  The pools often share their file system with pg_wal, and a checkpoint that
 * cannot write PANICs.  So these functions never take a file system's last space, not even for a
 * moment, and one that fails leaves no block allocated.
 */
#ifndef PMACCEL_DISK_SPACE_H
#define PMACCEL_DISK_SPACE_H

#include <stdbool.h>
#include <stdint.h>

/* How many more bytes pools may take from the file system that holds this file. */
extern uint64_t disk_space_available(int fd);

/* Allocates a range of a file, which may lengthen it.  Leaves the reason for a failure in errno. */
extern bool disk_space_extend(int fd, uint64_t from, uint64_t to);

/* The same for the holes of a file, to which nobody may be writing. */
extern bool disk_space_fill_holes(int fd);

#endif
