# The extension, built with PGXS. To build outside a clean tree, run
# "make -f /path/to/this/Makefile" in an empty directory.
top := $(patsubst %/,%,$(dir $(firstword $(MAKEFILE_LIST))))
sources := $(sort $(shell find $(top)/src -name '*.c'))
script_parts := $(sort $(wildcard $(top)/control/install/*.sql))
# PGXS sets this too, except conda-forge's.
VPATH = $(top)

MODULE_big = pmaccel
OBJS = $(sources:$(top)/%.c=%.o)
EXTENSION = $(patsubst $(top)/%.control,%,$(wildcard $(top)/control/*.control))
DATA = $(patsubst $(top)/%,%,$(wildcard $(top)/control/*.sql))
# Every later version is this script followed by those in control/ that update it.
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
SHLIB_LINK = -Wl,--version-script=$(top)/src/exports.map -llz4 -ldl -lm

PG_CONFIG ?= pg_config
override with_llvm = no
# These goals work on a machine without PostgreSQL.
ifneq ($(filter-out gpu-% dist freeze-sql,$(or $(MAKECMDGOALS),all)),)
PGXS := $(wildcard $(shell $(PG_CONFIG) --pgxs))
ifeq ($(PGXS),)
$(error "$(PG_CONFIG)" leads to no PGXS; install the server's development files, or set PG_CONFIG)
endif
include $(PGXS)

# The core's assertions follow the server's.  The core cannot include pg_config.h to find out.
ifneq ($(shell grep '^.define USE_ASSERT_CHECKING' '$(includedir_server)/pg_config.h'),)
assertion_flags = -DCORE_ASSERT_CHECKING
override CPPFLAGS += $(assertion_flags)
endif

# A server from conda-forge names a compiler of its own.  That one knows newer warnings than the
# system's may, and its C library has xlocale.h.
ifeq ($(shell command -v $(firstword $(shell $(PG_CONFIG) --cc))),)
CC = gcc
unknown_warnings := $(shell for flag in $(filter -W%,$(CFLAGS)); do \
	$(CC) $$flag -fsyntax-only -x c /dev/null 2>/dev/null || echo $$flag; done)
override CFLAGS := $(filter-out $(unknown_warnings),$(CFLAGS)) -idirafter $(top)/harness/include
endif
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

$(shlib): $(top)/src/exports.map
$(OBJS): | object-directories

.PHONY: object-directories
object-directories:
	@mkdir -p $(sort $(dir $(OBJS)))

$(DATA_built): $(script_parts)
	@mkdir -p $(@D)
	cat $^ > $@

# The archive for PGXN, from the last commit.
release = pmaccel-$(shell sed -n 's/^  "version": "\(.*\)",$$/\1/p' $(top)/META.json)

.PHONY: dist
dist:
	@test -e $(top)/.git || { echo "make dist needs a git clone" >&2; exit 1; }
	@git -C $(top) diff --quiet HEAD || { echo "make dist: commit your changes first" >&2; exit 1; }
	@mkdir -p build
	git -C $(top) archive --prefix=$(release)/ --output='$(CURDIR)/build/$(release).zip' HEAD

# Records today's scripts as released.  A test then fails if one of them changes.
.PHONY: freeze-sql
freeze-sql:
	cd $(top)/control && sha256sum $(sort $(script_parts:$(top)/control/%=%) $(DATA:control/%=%)) \
		> released.sha256

-include $(OBJS:.o=.d)
