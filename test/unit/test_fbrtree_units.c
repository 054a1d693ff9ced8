/*
 * The shape of an FBR-tree whose axes have different units, judged by the leaves that searches
 * meet.
 */
#include "fbrtree_model.h"
#include "index/fbrtree/geometry.h"

#define ROWS 40000
#define SEARCHES 100

/* A build in this little memory needs its entries in the order of x. */
#define SLAB_MEMORY (256U << 10)

typedef struct Spread
{
	double x;
	double y;
	bool x_ascends; /* as time does */
	bool boxes;
} Spread;

static const Spread spreads[] = {
	{5e6, 1e3, false, false},
	{1e-3, 1e12, false, false},
	{5e6, 1e3, true, false},
	{5e6, 1e3, false, true},
};

static double
random_share(void)
{
	return (double) random_below(1U << 30) / (1U << 30);
}

/* Zero for "memory" grows the tree by inserts. */
static Spatial *
fill(Spread spread, size_t memory)
{
	Spatial *model = spatial_create((FbrShape){.dimensions = 2, .boxes = spread.boxes}, ROWS);

	for (int i = 0; i < ROWS; i++)
	{
		bool x_ascends = spread.x_ascends || memory == SLAB_MEMORY;
		double x = spread.x * (x_ascends ? (double) i / ROWS : random_share());
		double y = spread.y * random_share();
		double key[] = {x, y, x + spread.x * random_share() / 1e3,
						y + spread.y * random_share() / 1e3};

		memory > 0 ? (void) spatial_add(model, key) : spatial_insert(model, key);
	}
	if (memory > 0)
		spatial_build(model, memory);
	return model;
}

static size_t
leaves_met(const Tree *tree, Link link, int level, const double *reach)
{
	size_t count = 0;
	View view;

	if (level == 0)
		return 1;
	CHECK_OK(tree->pool, view_link(tree, link, level, &view));
	FOR_EACH_SLOT(slot, view.live & fbr_boxes_reaching(view.node->items, view.used, 2, reach))
		count += leaves_met(tree, item_child(tree, view_item(&view, slot))->link, level - 1, reach);
	return count;
}

/* The leaves that an average search for one value on an axis meets. */
static double
leaves_per_search(Spatial *model, int axis)
{
	Tree tree = fbr_tree_of(&model->index, TREE_FINITE);
	Root root = tree_root(&tree);
	size_t count = 0;

	for (int i = 0; i < SEARCHES; i++)
	{
		double reach[] = {INFINITY, INFINITY, -INFINITY, -INFINITY};

		reach[axis] = reach[2 + axis] = spatial_key(model, 1 + random_below(ROWS))[axis];
		count += leaves_met(&tree, root.link, root.level, reach);
	}
	return (double) count / SEARCHES;
}

/* Square leaves would make one of the two searches meet about 30 times as many. */
static void
compare_with_equal_units(size_t memory)
{
	for (size_t i = 0; i < LENGTH(spreads); i++)
	{
		Spatial *model = fill((Spread){1e3, 1e3, false, spreads[i].boxes}, memory);
		double even = greater(leaves_per_search(model, 0), leaves_per_search(model, 1));

		spatial_destroy(model);
		model = fill(spreads[i], memory);
		spatial_verify(model);
		CHECK(leaves_per_search(model, 0) < 3 * even);
		CHECK(leaves_per_search(model, 1) < 3 * even);
		spatial_destroy(model);
	}
}

TEST(a_grown_tree_serves_both_axes)
{
	compare_with_equal_units(0);
}

TEST(a_built_tree_serves_both_axes)
{
	compare_with_equal_units(64U << 20);
}

TEST(a_tree_built_in_slabs_serves_both_axes)
{
	compare_with_equal_units(SLAB_MEMORY);
}
