# The device library, and the program that checks it on a GPU.  Neither needs PostgreSQL.
NVCC ?= $(shell command -v nvcc)
GPU_BUILD ?= build/gpu
GPU_LIBRARY = $(GPU_BUILD)/pmaccel_cuda.so

# Machine code for these, and PTX from which the driver compiles for any other.
GPU_CODE ?= -arch=compute_75 -code=sm_75,sm_80,sm_86,sm_89,sm_90,compute_75
# No fast math: the bounds rely on correctly rounded square roots.
gpu_flags = -std=c++17 -O2 -I$(top)/src -I$(top)/test $(GPU_CODE) $(assertion_flags) \
	-Xcompiler -fPIC,-fvisibility=hidden,-Wall,-Wextra $(NVCCFLAGS)

gpu_objects_of = $(patsubst $(top)/%,$(GPU_BUILD)/%.o,$(wildcard $(addprefix $(top)/,$1)))
gpu_objects := $(call gpu_objects_of,src/gpu/cuda/*.cu src/gpu/cuda/*.cpp)
gpu_check_objects := $(call gpu_objects_of,test/gpu/check/*.cpp)
gpu_compiler = $(or $(NVCC),$(error nvcc is not on the PATH; install the CUDA toolkit, or set NVCC))

.PHONY: gpu-library gpu-check gpu-strict
gpu-library: $(GPU_LIBRARY)

# Builds both, and runs neither.
gpu-strict:
	$(MAKE) -f $(top)/Makefile GPU_BUILD=build/gpu-strict \
		NVCCFLAGS='-Werror all-warnings -Xcompiler -Werror' gpu-library gpu-check-program

.PHONY: gpu-check-program
gpu-check-program: $(GPU_BUILD)/gpu-check

gpu-check: $(GPU_BUILD)/gpu-check
	$< --full

$(gpu_objects) $(gpu_check_objects): $(GPU_BUILD)/%.o: $(top)/%
	@mkdir -p $(@D)
	$(gpu_compiler) $(gpu_flags) -MMD -MP -MF $(@:.o=.d) -c $< -o $@

# The CUDA runtime is linked in, and looks for the driver only when it is first called.
$(GPU_LIBRARY): $(gpu_objects)
	$(gpu_compiler) $(GPU_CODE) --no-device-link -shared $^ -o $@

$(GPU_BUILD)/gpu-check: $(gpu_objects) $(gpu_check_objects)
	$(gpu_compiler) $(GPU_CODE) --no-device-link $^ -o $@

-include $(gpu_objects:.o=.d) $(gpu_check_objects:.o=.d)
