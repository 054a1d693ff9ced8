/*
 * The list of methods.  _PG_init() fills it, and the rest of src/am asks it whether an index is
 * ours.  So no code below src/am/methods names a method.
 */
#include "postgres.h"

#include "am/pools/method.h"

#define MAX_METHODS 8

static const Method *methods[MAX_METHODS];
static int method_count;

/*
 * An access method's OID differs between databases, and its name can be changed.  Each method has
 * a cost function of its own, so that is what tells their routines apart.
 */
static amcostestimate_function cost_functions[MAX_METHODS];

void
method_register(const Method *method)
{
	IndexAmRoutine routine = {0};

	method->describe(&routine);
	Assert(method_count < MAX_METHODS && method_of_routine(&routine) == NULL);
	cost_functions[method_count] = routine.amcostestimate;
	methods[method_count++] = method;
	if (method->init != NULL)
		method->init();
}

const Method *
method_of_routine(const IndexAmRoutine *routine)
{
	for (int i = 0; i < method_count; i++)
		if (routine->amcostestimate == cost_functions[i])
			return methods[i];
	return NULL;
}

const Method *
method_of(Relation index)
{
	return index->rd_indam != NULL ? method_of_routine(index->rd_indam) : NULL;
}
