# Benchmarks of the structures alone, without PostgreSQL: a program for each bench_*.c, with the
# unit tests' host and keys but without their sanitizers.
top := $(abspath $(dir $(firstword $(MAKEFILE_LIST)))/../..)
BUILD ?= $(top)/build/core

in_tree = $(patsubst $(top)/%,%,$(wildcard $(addprefix $(top)/,$1)))
shared := $(call in_tree,src/pmem/*.c src/index/*/*.c src/agg/cbt/*.c test/unit/*.c bench/core/*.c)
shared := $(filter-out test/unit/test_% test/unit/stress_% bench/core/bench_%,$(shared))
programs := $(patsubst %.c,$(BUILD)/%,$(call in_tree,bench/core/bench_*.c))

FLAGS = -std=gnu11 -O2 -g -pthread -D_GNU_SOURCE -Wall -Wextra -Wno-unused-parameter \
	-ffp-contract=off -fno-strict-aliasing -MMD -MP -I$(top)/src -I$(top)/test/unit
LIBS = -llz4 -lm

.PHONY: all
all: $(programs)

$(BUILD)/%.o: $(top)/%.c
	@mkdir -p $(@D)
	$(CC) $(FLAGS) -c $< -o $@

$(BUILD)/%.o: $(top)/%.cpp
	@mkdir -p $(@D)
	$(CXX) -std=c++17 -O2 -g -Wall -Wextra -MMD -MP -c $< -o $@

$(BUILD)/bench/core/bench_cbt: $(BUILD)/bench/core/sparse_table.o
$(BUILD)/bench/core/bench_cbt: LIBS += -lstdc++
$(BUILD)/bench/core/bench_wbtree: $(BUILD)/bench/core/lsm_rivals.o
$(BUILD)/bench/core/bench_wbtree: LIBS += -lleveldb -lrocksdb -lstdc++

# From an archive, a program takes only what it uses.
$(BUILD)/shared.a: $(shared:%.c=$(BUILD)/%.o)
	@rm -f $@
	$(AR) qcs $@ $^

$(programs): %: %.o $(BUILD)/shared.a
	$(CC) $(FLAGS) $^ $(LIBS) -o $@

-include $(shell find $(BUILD) -name '*.d' 2>/dev/null)
