/*
 * What the parts of the shim know of each other.
 */
#ifndef PMACCEL_SHIM_SIMT_H
#define PMACCEL_SHIM_SIMT_H

#include "cuda_runtime.h"

namespace simt
{

/* What sm_75 gives a block that does not opt in to more. */
constexpr size_t MAX_SHARED_BYTES = size_t{48} << 10;

/* Fewer than a GPU allows, so that a thread's number fits a byte with room to spare. */
constexpr unsigned MAX_THREADS = 128;

/* Prints what the program did wrong, and aborts. */
[[noreturn]] void fault(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* threads.cpp */

void run_grid(const Launch &launch);

/* Null outside a kernel. */
extern char *thread_stack;
constexpr size_t STACK_BYTES = size_t{64} << 10;

/* memory.cpp */

void *allocate(size_t size);
void release(void *memory);
size_t allocated_bytes();
void copy(void *target, const void *source, size_t size, cudaMemcpyKind kind);

/* Between these two, device memory can be read and written. */
void begin_kernel();
void end_kernel();

void begin_block(size_t shared_bytes);
void pass_barrier();

} // namespace simt

#endif
