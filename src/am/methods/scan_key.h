/*
 * Lists the arguments of a scan key: one, or the elements of the array in "= ANY (...)".
 * ordered/conditions.c and cceh/probes.c use it.
 */
#ifndef PMACCEL_SCAN_KEY_H
#define PMACCEL_SCAN_KEY_H

#include "access/skey.h"
#include "utils/array.h"
#include "utils/lsyscache.h"

/*
 * Points "arguments" at those that are not NULL, and returns their number.  May allocate in the
 * current memory context.
 */
static inline int
scan_key_arguments(const ScanKeyData *key, Datum **arguments)
{
	ArrayType *array;
	int16 length;
	bool by_value;
	char alignment;
	bool *isnull;
	int count;
	int kept = 0;

	*arguments = unconstify(Datum *, &key->sk_argument);
	if (key->sk_flags & SK_ISNULL)
		return 0;
	if (!(key->sk_flags & SK_SEARCHARRAY))
		return 1;

	array = DatumGetArrayTypeP(key->sk_argument);
	get_typlenbyvalalign(ARR_ELEMTYPE(array), &length, &by_value, &alignment);
	deconstruct_array(array, ARR_ELEMTYPE(array), length, by_value, alignment, arguments, &isnull,
					  &count);
	for (int i = 0; i < count; i++)
		if (!isnull[i])
			(*arguments)[kept++] = (*arguments)[i];
	return kept;
}

#endif
