# The extension, built with PGXS. To build outside a clean tree, run
# "make -f /path/to/this/Makefile" in an empty directory.
top := $(patsubst %/,%,$(dir $(firstword $(MAKEFILE_LIST))))
sources := $(wildcard $(top)/src/*.c $(top)/src/*/*.c $(top)/src/*/*/*.c)
script_parts := $(sort $(wildcard $(top)/control/install/*.sql))

MODULE_big = pmaccel
OBJS = $(sources:$(top)/%.c=%.o)
EXTENSION = $(patsubst $(top)/%.control,%,$(wildcard $(top)/control/*.control))
DATA = $(patsubst $(top)/%,%,$(wildcard $(top)/control/*.sql))
DATA_built = build/pmaccel--1.0.sql
REGRESS = $(sort $(basename $(notdir $(wildcard $(top)/sql/*.sql))))
REGRESS_OPTS = --load-extension=pmaccel
ISOLATION = $(sort $(basename $(notdir $(wildcard $(top)/specs/*.spec))))
ISOLATION_OPTS = --load-extension=pmaccel
EXTRA_CLEAN = $(OBJS:.o=.d) $(GPU_BUILD)

PG_CPPFLAGS = -I$(top)/src
# Fused multiply-adds would make a distance depend on the CPU that computed it.
PG_CFLAGS = -std=gnu11 -Wno-unused-parameter -Wno-declaration-after-statement \
	-ffp-contract=off -fno-semantic-interposition -MMD -MP
SHLIB_LINK = -Wl,-Bsymbolic -lpmem2 -llz4 -ldl -lm

PG_CONFIG ?= pg_config
override with_llvm = no
# The goals that start with "gpu-" work on a machine without PostgreSQL.
ifneq ($(filter-out gpu-%,$(or $(MAKECMDGOALS),all)),)
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)
endif

include $(top)/src/gpu/gpu.mk

# "make NVCC=" leaves the device library out, as does a machine without nvcc.  One that was
# built is installed all the same, since sudo may have another PATH.
ifneq ($(NVCC),)
all: gpu-library
endif
ifneq ($(NVCC)$(wildcard $(GPU_LIBRARY)),)
install: install-gpu-library
endif

.PHONY: install-gpu-library uninstall-gpu-library
install-gpu-library: gpu-library installdirs
	$(INSTALL_SHLIB) $(GPU_LIBRARY) '$(DESTDIR)$(pkglibdir)/'

uninstall: uninstall-gpu-library
uninstall-gpu-library:
	rm -f '$(DESTDIR)$(pkglibdir)/$(notdir $(GPU_LIBRARY))'

$(OBJS): | object-directories

.PHONY: object-directories
object-directories:
	@mkdir -p $(sort $(dir $(OBJS)))

$(DATA_built): $(script_parts)
	@mkdir -p $(@D)
	cat $^ > $@

-include $(OBJS:.o=.d)
