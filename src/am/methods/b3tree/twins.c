/*
 * Makes each of our operator families depend on the btree family that it copies; see twins.h.
 *
 * Our family needs the higher OID of the two.  PostgreSQL 18 describes a sort order by the family
 * with the lowest OID that has the operator, and a btree index gives only the order of its own
 * family.  If a restore or pg_upgrade created ours first, the btree indexes of that type would
 * serve no ORDER BY and no merge join.  pg_dump orders its output by the dependency recorded here,
 * and a restore records it again.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/dependency.h"
#include "catalog/pg_am.h"
#include "catalog/pg_opfamily.h"
#include "utils/syscache.h"

#include "am/methods/b3tree/twins.h"

static Oid
original_of(Oid family)
{
	HeapTuple row = SearchSysCache1(OPFAMILYOID, ObjectIdGetDatum(family));
	Form_pg_opfamily form;
	Oid original;

	/* A family that CREATE OPERATOR CLASS made for itself may not be visible yet. */
	if (row == NULL)
		return InvalidOid;
	form = (Form_pg_opfamily) GETSTRUCT(row);
	original =
		GetSysCacheOid3(OPFAMILYAMNAMENSP, Anum_pg_opfamily_oid, ObjectIdGetDatum(BTREE_AM_OID),
						NameGetDatum(&form->opfname), ObjectIdGetDatum(form->opfnamespace));
	ReleaseSysCache(row);
	return original;
}

void
b3tree_follow_original(Oid family, Oid class, List *operators, List *functions)
{
	ObjectAddress twin = {.classId = OperatorFamilyRelationId, .objectId = family};
	ObjectAddress original = {.classId = OperatorFamilyRelationId, .objectId = original_of(family)};

	if (OidIsValid(original.objectId))
		recordDependencyOn(&twin, &original, DEPENDENCY_NORMAL);
}
