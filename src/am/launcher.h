/*
 * The background process that sends workers to databases whose indexes need attention.
 */
#ifndef PMACCEL_LAUNCHER_H
#define PMACCEL_LAUNCHER_H

#include "postmaster/bgworker.h"

extern void launcher_init(void);

/* Asks for a worker in this process's database.  Repeated failures are retried ever later. */
extern void launcher_request_visit(bool after_failure);

/* A process that runs a function of this library once, with access to a database. */
extern BackgroundWorker describe_process(const char *name, const char *function);

/* CREATE, ALTER and DROP DATABASE lock the database, and then wait for all sessions to leave. */
extern bool database_is_claimed(Oid oid);

#endif
