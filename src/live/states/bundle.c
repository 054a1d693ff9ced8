/*
 * Merges and takes apart the bundles of partial states that bundle.h describes.
 */
#include "postgres.h"

#include "live/states/bundle.h"
#include "live/states/counters.h"

typedef struct Extreme
{
	uint64 times;
	Bytes value;
} Extreme;

static inline const char *
skip_keys(const Shape *shape, Bytes state)
{
	const char *at = state.data + sizeof(StateSize);

	for (int i = 0; i < shape->key_count; i++)
		if (*at++ != 0)
			at = skip_value(at, shape->keys[i].type);
	return at;
}

static inline Extreme
get_extreme(const char **at, const Measure *measure)
{
	Extreme extreme = {.times = get_unsigned(at)};

	extreme.value.data = *at;
	if (extreme.times > 0)
		*at = skip_value(*at, measure->type);
	extreme.value.size = *at - extreme.value.data;
	return extreme;
}

/*
 * Negative if a is the better.  Equal values with different bytes get an order too, so that the one
 * that is shown is known to be still there.
 */
static inline int
compare_extremes(Measure *measure, Extreme a, Extreme b)
{
	const char *at_a = a.value.data;
	const char *at_b = b.value.data;
	int order;

	if (a.times == 0 || b.times == 0)
		return a.times == 0 ? 1 : -1;
	order = ApplySortComparator(get_value(&at_a, measure->type), false,
								get_value(&at_b, measure->type), false, &measure->order);
	return order != 0 ? order : memcmp(a.value.data, b.value.data, Min(a.value.size, b.value.size));
}

static inline char *
merge_extreme(char *out, Measure *measure, const char **at_a, const char **at_b)
{
	Extreme a = get_extreme(at_a, measure);
	Extreme b = get_extreme(at_b, measure);
	int order = compare_extremes(measure, a, b);
	Extreme best = order < 0 ? a : b;

	out = put_unsigned(out, order == 0 ? a.times + b.times : best.times);
	for (size_t i = 0; i < best.value.size; i++)
		*out++ = best.value.data[i];
	return out;
}

static inline char *
merge_counters(char *out, const char **a, const char **b)
{
	uint64 slot_a = get_unsigned(a);
	uint64 slot_b = get_unsigned(b);

	while (slot_a != SLOT_END || slot_b != SLOT_END)
	{
		/* Subtracting one makes SLOT_END the greatest. */
		uint64 slot = Min(slot_a - 1, slot_b - 1) + 1;
		int128 sum = 0;

		if (slot_a == slot)
		{
			sum = get_signed(a);
			slot_a = get_unsigned(a);
		}
		if (slot_b == slot)
		{
			sum += get_signed(b);
			slot_b = get_unsigned(b);
		}
		if (sum != 0)
			out = put_signed(put_unsigned(out, slot), sum);
	}
	*out++ = SLOT_END;
	return out;
}

/* Writes a state with the keys of "first".  a and b are where the keys of the two states end. */
static inline char *
merge_states(const Shape *shape, Bytes first, const char *a, const char *b, char *start)
{
	char *out = start + (a - first.data);
	int128 rows;
	StateSize size;

	memcpy(start, first.data, a - first.data);
	rows = get_signed(&a);
	out = put_signed(out, rows + get_signed(&b));
	for (int i = 0; i < shape->measure_count; i++)
	{
		Measure *measure = &shape->measures[i];

		if (measure->kind != MEASURE_EXTREME)
			out = merge_counters(out, &a, &b);
		else
			out = merge_extreme(merge_extreme(out, measure, &a, &b), measure, &a, &b);
	}
	size = (StateSize) (out - start);
	memcpy(start, &size, sizeof(size));
	return out;
}

/* Finds the state of the bundle whose keys have the same bytes as those of "state". */
static inline bool
find_twin(Bytes bundle, Bytes state, size_t keys_end, Bytes *twin)
{
	while (bundle_next(&bundle, twin))
		if (twin->size > keys_end &&
			memcmp(twin->data + sizeof(StateSize), state.data + sizeof(StateSize),
				   keys_end - sizeof(StateSize)) == 0)
			return true;
	return false;
}

static char *
copy_state(char *out, Bytes state)
{
	memcpy(out, state.data, state.size);
	return out + state.size;
}

size_t
bundle_merge(const Shape *shape, Bytes a, Bytes b, char *start)
{
	size_t unmatched = b.size;
	char *out = start;
	Bytes state;
	Bytes twin;

	for (Bytes rest = a; bundle_next(&rest, &state);)
	{
		size_t keys_end = skip_keys(shape, state) - state.data;

		if (likely(find_twin(b, state, keys_end, &twin)))
		{
			out = merge_states(shape, state, state.data + keys_end, twin.data + keys_end, out);
			unmatched -= twin.size;
		}
		else
			out = copy_state(out, state);
	}
	while (unlikely(unmatched > 0) && bundle_next(&b, &state))
		if (!find_twin(a, state, skip_keys(shape, state) - state.data, &twin))
			out = copy_state(out, state);
	return out - start;
}

Bytes
bundle_sum(const Shape *shape, Bytes a, Bytes b)
{
	char *sum = palloc(a.size + b.size);

	return (Bytes){sum, bundle_merge(shape, a, b, sum)};
}

static bool
has_rows(const Shape *shape, Bytes state)
{
	const char *at = skip_keys(shape, state);

	return get_signed(&at) != 0;
}

static bool
is_one_state(Bytes bundle)
{
	Bytes state;

	return bundle_next(&bundle, &state) && bundle.size == 0;
}

Bytes
bundle_prune(const Shape *shape, Bytes bundle)
{
	char *start;
	char *out;
	Bytes state;

	if (likely(is_one_state(bundle)))
		return (Bytes){bundle.data, has_rows(shape, bundle) ? bundle.size : 0};
	start = out = palloc(bundle.size);
	while (bundle_next(&bundle, &state))
		if (has_rows(shape, state))
			out = copy_state(out, state);
	return (Bytes){start, out - start};
}

static bool
have_equal_keys(const Shape *shape, Bytes first, Bytes second)
{
	const char *a = first.data + sizeof(StateSize);
	const char *b = second.data + sizeof(StateSize);

	for (int i = 0; i < shape->key_count; i++)
	{
		GroupKey *key = &shape->keys[i];
		char has_value = *a++;

		if (has_value != *b++ || (has_value && !group_key_equals(key, get_value(&a, key->type),
																 get_value(&b, key->type))))
			return false;
	}
	return true;
}

/* Merges the bundle's first state with those of equal keys, and leaves the others in *bundle. */
static Bytes
take_group(const Shape *shape, Bytes *bundle)
{
	char *others = palloc(bundle->size);
	char *others_end = others;
	Bytes group = {0};
	Bytes state;

	bundle_next(bundle, &group);
	while (bundle_next(bundle, &state))
	{
		if (have_equal_keys(shape, group, state))
		{
			char *sum = palloc(group.size + state.size);
			char *end =
				merge_states(shape, group, skip_keys(shape, group), skip_keys(shape, state), sum);

			group = (Bytes){sum, end - sum};
		}
		else
			others_end = copy_state(others_end, state);
	}
	*bundle = (Bytes){others, others_end - others};
	return group;
}

Bytes
bundle_groups(const Shape *shape, Bytes bundle)
{
	char *start;
	char *out;

	bundle = bundle_prune(shape, bundle);
	if (likely(bundle.size == 0 || is_one_state(bundle)))
		return bundle;
	start = out = palloc(bundle.size);
	while (bundle.size > 0)
		out = copy_state(out, take_group(shape, &bundle));
	return (Bytes){start, out - start};
}

static inline const char *
skip_section(const char *at, const Measure *measure)
{
	if (measure->kind == MEASURE_EXTREME)
	{
		get_extreme(&at, measure);
		get_extreme(&at, measure);
	}
	else
		while (get_unsigned(&at) != SLOT_END)
			at = skip_number(at);
	return at;
}

/*
 * Each value that was taken had been added, so none is better than the best that was added.  That
 * one is still there unless it was taken as often.
 */
static bool
may_have_lost_extreme(const char *at, Measure *measure)
{
	Extreme added = get_extreme(&at, measure);
	Extreme taken = get_extreme(&at, measure);
	int order = compare_extremes(measure, added, taken);

	return taken.times > 0 && (order > 0 || (order == 0 && taken.times >= added.times));
}

bool
state_is_marked(const Shape *shape, Bytes state, const bool *measures)
{
	const char *at;

	if (!shape->has_extremes)
		return false;
	at = skip_number(skip_keys(shape, state));
	for (int i = 0; i < shape->measure_count; i++)
	{
		Measure *measure = &shape->measures[i];

		if (measure->kind == MEASURE_EXTREME && (measures == NULL || measures[i]) &&
			may_have_lost_extreme(at, measure))
			return true;
		at = skip_section(at, measure);
	}
	return false;
}

void
state_keys(const Shape *shape, Bytes state, Datum *values, bool *nulls)
{
	const char *at = state.data + sizeof(StateSize);

	for (int i = 0; i < shape->key_count; i++)
	{
		nulls[i] = *at++ == 0;
		values[i] = nulls[i] ? (Datum) 0 : get_value(&at, shape->keys[i].type);
	}
}

int64
state_sections(const Shape *shape, Bytes state, const char **sections)
{
	const char *at = skip_keys(shape, state);
	int64 rows = (int64) get_signed(&at);

	for (int i = 0; i < shape->measure_count; i++)
	{
		sections[i] = at;
		if (i + 1 < shape->measure_count)
			at = skip_section(at, &shape->measures[i]);
	}
	return rows;
}

/* Zero rows, an empty list of counters and an absent extreme are each a byte of zero. */
Bytes
state_of_nothing(const Shape *shape)
{
	StateSize size = sizeof(StateSize) + 1;
	char *state;

	for (int i = 0; i < shape->measure_count; i++)
		size += shape->measures[i].kind == MEASURE_EXTREME ? 2 : 1;
	state = palloc0(size);
	memcpy(state, &size, sizeof(size));
	return (Bytes){state, size};
}
