# The device library's own source, compiled for the host against the SIMT shim.  For tests only.
#   $(emulated_library)   for the server's tests to load
#   $(emulated_checks)    programs under the sanitizers, with every access of a kernel traced
gpu_sources_of = $(patsubst $(top)/%,%,$(wildcard $(addprefix $(top)/,$1)))
emulated_kernels := $(call gpu_sources_of,src/gpu/cuda/*.cu)
emulated_host := $(call gpu_sources_of,src/gpu/cuda/*.cpp)
emulated_check := $(call gpu_sources_of,test/gpu/check/*.cpp)
shim := $(call gpu_sources_of,test/gpu/shim/*.cpp)

emulated_library := $(BUILD)/gpu/pmaccel_emulated.so
emulated_checks := $(BUILD)/gpu/check_kernels $(BUILD)/gpu/check_counts $(BUILD)/gpu/check_shim

SHIM_FLAGS = -std=c++17 -Wall -Wextra -Wno-unknown-pragmas -Werror -fno-strict-aliasing \
	-MMD -MP -I$(top)/src -I$(top)/test -I$(top)/test/gpu/shim -DCORE_ASSERT_CHECKING
plain_flags = -O2 -fPIC -fvisibility=hidden
sanitized_flags = -g1 -fsanitize=address,undefined -fno-sanitize-recover=all
# The compiler reports each load and store to the shim, which stands in for ThreadSanitizer.
traced_flags = -O1 -g1 -fsanitize=thread,undefined -fno-sanitize-recover=all

define shim_variant
$(BUILD)/gpu/$1/%.o: $(top)/%
	@mkdir -p $$(@D)
	$(CXX) $(SHIM_FLAGS) $($1_flags) -x c++ -c $$< -o $$@
endef
$(foreach variant,plain sanitized traced,$(eval $(call shim_variant,$(variant))))
as_variant = $(patsubst %,$(BUILD)/gpu/$1/%.o,$2)

$(emulated_library): $(call as_variant,plain,$(emulated_kernels) $(emulated_host) $(shim))
	$(CXX) -shared $^ -o $@

$(BUILD)/gpu/check_kernels $(BUILD)/gpu/check_counts: \
	$(call as_variant,traced,$(emulated_kernels)) $(call as_variant,sanitized,$(emulated_host))
$(BUILD)/gpu/check_kernels: $(call as_variant,plain,$(emulated_check))
$(BUILD)/gpu/check_counts: $(call as_variant,plain,test/gpu/check/support.cpp) \
	$(call as_variant,sanitized,test/gpu/check_counts.cpp)
$(BUILD)/gpu/check_shim: $(call as_variant,traced,test/gpu/check_shim.cpp)
$(emulated_checks): $(call as_variant,plain,$(shim))
	$(CXX) $(sanitized_flags) $^ -o $@

.PHONY: emulated-library
emulated-library: $(emulated_library)
