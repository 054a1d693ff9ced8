# The core's tests, without PostgreSQL.  "make BUILD=dir" builds them, and "list" names them.
#   test/unit/test_*.c     a program each, under AddressSanitizer and UBSan
#   test/unit/stress_*.c   a program each, under ThreadSanitizer
#   test/crash/test_*.c    a program each, with all subject_*.c, under AddressSanitizer and UBSan
#   test/crash/stress_*.c  the same, under ThreadSanitizer
#   test/gpu               the GPU's kernels on the SIMT shim; see emulator.mk there
top := $(abspath $(dir $(firstword $(MAKEFILE_LIST)))/../..)
BUILD ?= $(top)/build/unit

in_tree = $(patsubst $(top)/%,%,$(wildcard $(addprefix $(top)/,$1)))
core := $(call in_tree,src/pmem/*.c src/index/*/*.c src/agg/cbt/*.c)
support := $(filter-out test/unit/test_% test/unit/stress_%,$(call in_tree,test/unit/*.c))
crash_support := $(filter-out test/crash/test_% test/crash/stress_%,$(call in_tree,test/crash/*.c))

unit := $(patsubst %.c,$(BUILD)/asan/%,$(call in_tree,test/unit/test_*.c))
crash := $(patsubst %.c,$(BUILD)/asan/%,$(call in_tree,test/crash/test_*.c))
stress := $(patsubst %.c,$(BUILD)/tsan/%,$(call in_tree,test/unit/stress_*.c test/crash/stress_*.c))

FLAGS = -std=gnu11 -O2 -g -pthread -D_GNU_SOURCE -Wall -Wextra -Wno-unused-parameter -Werror \
	-ffp-contract=off -fno-strict-aliasing -MMD -MP -I$(top)/src -I$(top)/test/unit \
	-I$(top)/test/crash -DSOURCE_ROOT='"$(top)"' -DCORE_ASSERT_CHECKING
ASAN = -fsanitize=address,undefined -fno-sanitize-recover=all
TSAN = -fsanitize=thread -Wno-tsan
LIBS = -llz4 -lm

.DEFAULT_GOAL := all
include $(top)/test/gpu/emulator.mk

.PHONY: all list
all: $(unit) $(crash) $(stress) $(emulated_checks)

list:
	@printf '%s\n' $(crash) $(stress) $(unit) $(emulated_checks)

$(BUILD)/asan/%.o: $(top)/%.c
	@mkdir -p $(@D)
	$(CC) $(FLAGS) $(ASAN) -c $< -o $@

$(BUILD)/tsan/%.o: $(top)/%.c
	@mkdir -p $(@D)
	$(CC) $(FLAGS) $(TSAN) -c $< -o $@

$(crash): $(crash_support:%.c=$(BUILD)/asan/%.o)
$(unit) $(crash): %: %.o $(patsubst %.c,$(BUILD)/asan/%.o,$(core) $(support))
	$(CC) $(FLAGS) $(ASAN) $^ $(LIBS) -o $@

$(filter $(BUILD)/tsan/test/crash/%,$(stress)): $(crash_support:%.c=$(BUILD)/tsan/%.o)
$(stress): %: %.o $(patsubst %.c,$(BUILD)/tsan/%.o,$(core) $(support))
	$(CC) $(FLAGS) $(TSAN) $^ $(LIBS) -o $@

-include $(shell find $(BUILD) -name '*.d' 2>/dev/null)
