/*
 * What the database worker, the index worker and the tidier share.
 */
#ifndef PMACCEL_WORKER_H
#define PMACCEL_WORKER_H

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

/* repair_here() and tidy_fully(), but they give way to DDL.  Reserve and lock the index first. */
extern void worker_repair(Relation index);
extern void worker_tidy(Relation index);

#endif
