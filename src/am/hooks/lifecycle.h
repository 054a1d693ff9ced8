/*
 * What the end of a transaction means for pools.
 */
#ifndef PMACCEL_LIFECYCLE_H
#define PMACCEL_LIFECYCLE_H

extern void lifecycle_init(void);

#endif
