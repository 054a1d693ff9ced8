/*
 * Every structure survives every power cut, and would not without each of its flushes and fences.
 */
#include <glob.h>
#include <inttypes.h>

#include "simulator.h"

/* Some omissions show only in a rare image. */
#define ATTEMPTS 8

#ifndef SOURCE_ROOT
#define SOURCE_ROOT "."
#endif

TEST(every_power_cut_is_survived)
{
	for (int round = 0; round < test_size(1, 10); round++, test_seed++)
		for (int i = 0; i < subject_count; i++)
		{
			Outcome outcome = simulate(subjects[i], NULL, true);

			printf("# %s: %" PRIu64 " images %s\n", subjects[i]->name, outcome.images,
				   outcome.fault);
			CHECK(outcome.fault[0] == '\0');
			CHECK(outcome.images > (uint64_t) subjects[i]->rows);
		}
}

static bool reaches[MAX_SITES][MAX_SUBJECTS];
static Site sites[MAX_SITES];
static int site_count;

static int
site_number(const Site *site)
{
	int number = 0;

	while (number < site_count && !site_equal(&sites[number], site))
		number++;
	return number;
}

static void
find_sites(void)
{
	for (int subject = 0; subject < subject_count; subject++)
	{
		const Site *reached;

		simulate(subjects[subject], NULL, false);
		for (int i = medium_sites(&reached) - 1; i >= 0; i--)
		{
			int number = site_number(&reached[i]);

			CHECK(number < MAX_SITES);
			sites[number] = reached[i];
			site_count += number == site_count;
			reaches[number][subject] = true;
		}
	}
}

static int
count_sites_not_reached(const char *path)
{
	FILE *source = fopen(path, "r");
	char text[512];
	char where[1024];
	int missed = 0;

	CHECK(source != NULL);
	for (int line = 1; fgets(text, sizeof(text), source) != NULL; line++)
	{
		bool is_fence = strstr(text, "pool_fence(") != NULL;

		if (!is_fence && strstr(text, "pool_flush(") == NULL &&
			strstr(text, "pool_persist(") == NULL)
			continue;
		(void) snprintf(where, sizeof(where), "%s:%d", path, line);
		if (site_number(&(Site){where, is_fence}) == site_count)
			missed += printf("# no subject reaches %s\n", where) > 0;
	}
	(void) fclose(source);
	return missed;
}

TEST(the_simulator_reaches_every_flush_and_fence)
{
	glob_t files;
	int missed = 0;

	find_sites();
	CHECK(glob(SOURCE_ROOT "/src/{pmem,index/*}/*.c", GLOB_BRACE, NULL, &files) == 0);
	for (size_t i = 0; i < files.gl_pathc; i++)
		missed += count_sites_not_reached(files.gl_pathv[i]);
	globfree(&files);
	CHECK(site_count > 0 && missed == 0);
}

static bool
omission_is_noticed(int site)
{
	for (int attempt = 0; attempt < ATTEMPTS; attempt++)
		for (int subject = 0; subject < subject_count; subject++)
		{
			Outcome outcome = {0};

			if (reaches[site][subject])
				outcome = simulate(subjects[subject], &sites[site], true);
			if (outcome.fault[0] == '\0')
				continue;
			printf("# %s\n", outcome.fault);
			return true;
		}
	return false;
}

TEST(leaving_out_any_flush_or_fence_is_noticed)
{
	find_sites();
	CHECK(site_count > 0);
	for (int site = 0; site < site_count; site++)
	{
		printf("# without the %s at %s\n", sites[site].is_fence ? "fence" : "flush",
			   sites[site].where + strlen(SOURCE_ROOT "/"));
		CHECK(omission_is_noticed(site));
	}
}
