/*
 * What the database worker, the index worker and the tidier share.
 */
#ifndef PMACCEL_WORKER_H
#define PMACCEL_WORKER_H

#include "am/owner/owner.h"
#include "am/pools/handle.h"

/* Connects to the database, with settings that its owner cannot change to our harm. */
extern void worker_connect(Oid database);

/* Lets the launcher end this process when a command wants the database to itself. */
extern void worker_enlist(void);

/* Lets the database's present owner end this process.  It changes no right of the process's own. */
extern void worker_answer_to_owner(void);

typedef enum VisitOutcome
{
	VISIT_DONE, /* or there is no such index, or none that is ready for inserts */
	VISIT_UNFINISHED,
	VISIT_LOCKED_OUT,
	VISIT_FAILED /* the error has been logged */
} VisitOutcome;

/* Opens an index in a transaction of its own, if that takes no waiting, and has it served. */
extern VisitOutcome worker_visit(Oid index, VisitOutcome (*serve)(Relation index));

/* Whether some process waits to lock the relation in AccessExclusiveLock mode. */
extern bool command_waits_for(Oid relation);

/* When long work is dropped for the sake of a process that waits for the worker. */
typedef enum Courtesy
{
	YIELDS_TO_DDL, /* or to replay; but not many times in a row */
	YIELDS_TO_ALL  /* also for the maintenance lock, and without a word in the log */
} Courtesy;

/* Runs work that may take long, as the table's owner. */
extern void worker_run(Relation index, IndexAction work, Courtesy courtesy);

/* repair_here(), but it gives way to DDL.  Reserve and lock the index first. */
extern void worker_repair(Relation index);

/* Does a pool that is open in this run need a worker, other than to follow a primary? */
extern bool worker_is_wanted(const PoolHeader *header);

/* A database worker calls this, outside any transaction, when it has served the pools. */
extern void (*database_visit_hook)(void);

#endif
