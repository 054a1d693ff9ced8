/*
 * The background process that sends workers to databases whose indexes need attention.
 */
#ifndef PMACCEL_LAUNCHER_H
#define PMACCEL_LAUNCHER_H

extern void launcher_init(void);

/*
 * Does a command want this database to itself?  CREATE, ALTER and DROP DATABASE lock it, and then
 * fail unless all sessions leave within five seconds.
 */
extern bool database_is_claimed(Oid oid);

#endif
