/*
 * Makes the IndexAmRoutine that each method's handler function returns to PostgreSQL.
 */
#ifndef PMACCEL_ROUTINE_H
#define PMACCEL_ROUTINE_H

#include "am/pools/method.h"

extern IndexAmRoutine *method_routine(const Method *method);

#endif
