/*
 * Runs the registered tests, each in its own process and directory.
 */
#include <ftw.h>
#include <inttypes.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "support.h"

#define MAX_TESTS 64
#define SECONDS_UNTIL_HUNG 400

static struct
{
	const char *name;
	void (*run)(void);
} tests[MAX_TESTS];
static int test_count;

uint64_t test_seed;
static _Thread_local uint64_t random_state;

void
test_register(const char *name, void (*test)(void))
{
	CHECK(test_count < MAX_TESTS);
	tests[test_count].name = name;
	tests[test_count++].run = test;
}

void
test_fail(const char *file, int line, const char *what)
{
	printf("# %s:%d: %s\n", file, line, what);
	(void) fflush(stdout);
	_exit(1);
}

int
test_size(int usual, int soak)
{
	const char *setting = getenv("PMACCEL_SOAK");

	return setting != NULL && strcmp(setting, "1") == 0 ? soak : usual;
}

void
random_reseed(uint64_t seed)
{
	random_state = mix_word(seed);
}

uint64_t
random_word(void)
{
	return mix_word(random_state += GOLDEN_WORD);
}

static int
remove_entry(const char *path, const struct stat *facts, int type, struct FTW *position)
{
	return remove(path);
}

static bool
passes(void (*test)(void))
{
	const char *parent = getenv("TMPDIR");
	char directory[1024];
	int status;
	pid_t child;

	(void) snprintf(directory, sizeof(directory), "%s/pmaccel-unit-XXXXXX",
					parent ? parent : "/tmp");
	CHECK(mkdtemp(directory) != NULL);
	(void) fflush(stdout);
	child = fork();
	if (child == 0)
	{
		CHECK(chdir(directory) == 0);
		alarm((unsigned) test_size(SECONDS_UNTIL_HUNG, 0));
		random_reseed(test_seed);
		test();
		exit(0);
	}
	CHECK(child > 0 && waitpid(child, &status, 0) == child);
	nftw(directory, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
	return status == 0;
}

int
main(int argc, char **argv)
{
	const char *seed = getenv("PMACCEL_SEED");
	int failures = 0;

	test_seed = seed != NULL ? strtoull(seed, NULL, 10) : (uint64_t) time(NULL);
	for (int i = 0; i < test_count; i++)
	{
		if (argc > 1 && strstr(tests[i].name, argv[1]) == NULL)
			continue;
		if (passes(tests[i].run))
			printf("ok %s\n", tests[i].name);
		else
		{
			printf("# PMACCEL_SEED=%" PRIu64 "\nnot ok %s\n", test_seed, tests[i].name);
			failures++;
		}
	}
	return failures > 0;
}
