/*
 * How any process asks for a background worker.  It is apart from the workers themselves, so that
 * the code which they run can ask for one too.
 */
#ifndef PMACCEL_WORKER_REQUESTS_H
#define PMACCEL_WORKER_REQUESTS_H

#include "postmaster/bgworker.h"

#include "common/shared.h"

/* Describes a process that runs a function of this library once, and may connect to a database. */
extern BackgroundWorker describe_process(const char *name, const char *function);

/* Can a request be expected to bring a worker? */
extern bool launcher_has_workers(void);

/*
 * Asks the launcher to send a worker to this process's database.  After a failure the launcher
 * waits first, and twice as long for each further failure.
 */
extern void launcher_request_visit(bool after_failure);

/* For the launcher: returns the requests made since its last call. */
extern VisitRequests launcher_take_requests(void);

#endif
