/*
 * Divides a Store's records among the processes of a parallel plan, for the fast grouper.
 *
 * Each process exports all its records, in the order of their hashes.  Once all have done so, each
 * claims one range of hashes at a time, and imports that range from every export.
 */
#ifndef PMACCEL_AGG_EXCHANGE_H
#define PMACCEL_AGG_EXCHANGE_H

#include "storage/buffile.h"
#include "storage/sharedfileset.h"
#include "utils/dsa.h"

#include "agg/fast/store.h"

/* The part in shared memory. */
typedef struct SharedExchange SharedExchange;

/* One process's view of it. */
typedef struct Exchange
{
	SharedExchange *shared;
	SharedFileSet *file_set;
	int number;      /* tells its files from those of the node's other exchanges */
	BufFile **files; /* for each process; NULL until it is read */
	MemoryContext memory;
	char *piece; /* the last one that was read from a file */
	size_t piece_room;
} Exchange;

extern size_t exchange_size(int processes);
extern void exchange_create(SharedExchange *shared, int processes);

/* Reads the Store to its end.  The caller then waits until all processes have done the same. */
extern void exchange_export(Exchange *exchange, Store *store, dsa_area *area);

/* Fills the Store, which must be empty, with the next unclaimed range.  Returns false if none is.
 */
extern bool exchange_import(Exchange *exchange, Store *store, dsa_area *area);

/* Closes this process's files. */
extern void exchange_leave(Exchange *exchange);

/* For the leader, while no worker runs.  The first lets the same exports be claimed again. */
extern void exchange_rewind(SharedExchange *shared);
extern void exchange_clear(SharedExchange *shared, dsa_area *area);

#endif
