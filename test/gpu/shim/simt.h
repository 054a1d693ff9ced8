/*
 * What the parts of the shim know of each other, and what it counts for check_counts.cpp.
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

/* What the device was asked to do since a test last cleared this. */
struct Counts
{
	unsigned launches;
	unsigned blocks;
	size_t bytes_loaded; /* from device memory, by kernels that are traced */
	size_t bytes_uploaded;
	size_t bytes_downloaded;
	unsigned pinned_copies;
	unsigned waits; /* by the host: for a cudaMemcpy(), or for work that was queued */
	unsigned allocations;
};

extern Counts counts;

/* Of the device, when it is next opened. */
extern int processors;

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

void *allocate_pinned(size_t size);
void release_pinned(void *memory);
bool is_pinned(const void *address, size_t size);

/* Where AddressSanitizer is linked in, it keeps the host out of memory that is not accessible. */
void set_accessible(const void *address, size_t size, bool accessible);

/* Between these two, device memory can be read and written. */
void begin_kernel();
void end_kernel();

void begin_block(size_t shared_bytes);
void pass_barrier();

} // namespace simt

#endif
