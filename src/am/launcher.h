/*
 * The background process that sends workers to databases whose indexes need attention.
 */
#ifndef PMACCEL_LAUNCHER_H
#define PMACCEL_LAUNCHER_H

extern void launcher_init(void);

/* Asks for a worker in this process's database.  Repeated failures are retried ever later. */
extern void launcher_request_visit(bool after_failure);

#endif
