/*
 * Turns a SIGBUS in a pool into an error and a rebuild.
 */
#ifndef PMACCEL_BUS_ERROR_H
#define PMACCEL_BUS_ERROR_H

extern void bus_errors_catch(void);

#endif
