/*
 * Finds the fixed prefix of a pattern, and the end of its range; see pattern.h.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "am/methods/ordered/column.h"
#include "am/methods/ordered/pattern.h"
#include "common/compat.h"

/*
 * Cuts a LIKE pattern at its first wildcard, and removes escapes.  It can go byte by byte, because
 * in a server encoding %, _ and \ are never part of another character.
 */
static void
cut_at_wildcard(text *pattern)
{
	char *bytes = VARDATA(pattern);
	size_t length = VARSIZE(pattern) - VARHDRSZ;
	size_t kept = 0;

	for (size_t at = 0; at < length && bytes[at] != '%' && bytes[at] != '_'; at++)
	{
		if (bytes[at] == '\\' && ++at == length)
			break;
		bytes[kept++] = bytes[at];
	}
	SET_VARSIZE(pattern, VARHDRSZ + kept);
}

text *
pattern_prefix(StrategyNumber strategy, Datum pattern, Oid collation)
{
	text *prefix = DatumGetTextPCopy(pattern);
	const char *fixed;
	bool is_whole;

	if (strategy == LIKE_STRATEGY)
		cut_at_wildcard(prefix);
	if (strategy != REGEX_STRATEGY)
		return prefix;
	fixed = regexp_fixed_prefix(prefix, false, collation, &is_whole);
	return cstring_to_text(fixed != NULL ? fixed : "");
}

void
pattern_unpad(text *prefix)
{
	size_t length = VARSIZE(prefix) - VARHDRSZ;

	/* Control bytes go too, since pattern_prefix_end() could turn one of them into a space. */
	while (length > 0 && (unsigned char) VARDATA(prefix)[length - 1] <= ' ')
		length--;
	SET_VARSIZE(prefix, VARHDRSZ + length);
}

text *
pattern_prefix_end(const text *prefix)
{
	int length = (int) VARSIZE(prefix) - VARHDRSZ;
	text *end;

	while (length > 0 && (unsigned char) VARDATA(prefix)[length - 1] == UCHAR_MAX)
		length--;
	if (length == 0)
		return NULL;
	end = cstring_to_text_with_len(VARDATA(prefix), length);
	((unsigned char *) VARDATA(end))[length - 1]++;
	return end;
}
