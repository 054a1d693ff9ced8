/*
 * The callbacks that all our access methods share.  A method's handler function calls
 * method_routine(), which fills these in and lets the method add its own.
 */
#include "postgres.h"

#include "am/build.h"
#include "am/insert.h"
#include "am/routine.h"
#include "am/scan.h"
#include "am/vacuum.h"
#include "common/compat.h"

/*
 * PostgreSQL works out every property from the routine but this one.  Every operator class of a
 * method that orders by distance has such an operator.
 */
static bool
distance_property(Oid index, int column, IndexAMProperty property, const char *name, bool *result,
				  bool *is_null)
{
	if (property != AMPROP_DISTANCE_ORDERABLE || column == 0)
		return false;
	*result = true;
	return true;
}

IndexAmRoutine *
method_routine(const Method *method)
{
	IndexAmRoutine *routine = makeNode(IndexAmRoutine);

	routine->amparallelvacuumoptions = VACUUM_OPTION_NO_PARALLEL;
	routine->ambuild = adapter_build;
	routine->ambuildempty = adapter_build_empty;
	routine->ambuildphasename = adapter_build_phase_name;
	routine->aminsert = adapter_insert;
	routine->ambulkdelete = adapter_bulk_delete;
	routine->amvacuumcleanup = adapter_vacuum_cleanup;
	routine->ampredlocks = method->check_predicate_locks != NULL;
	scan_describe(routine);
	method->describe(routine);
	if (routine->amcanorderbyop)
		routine->amproperty = distance_property;
	return routine;
}
