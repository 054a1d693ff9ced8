/*
 * Device and shared memory.  Both start out as garbage, and where AddressSanitizer is linked in it
 * keeps the host out of device memory.
 *
 * A kernel compiled with -fsanitize=thread reports every load and store to the functions at the
 * end of this file.  They remember who last touched each word, and so find a race whichever of
 * the two threads happened to run first.
 */
#include <stdlib.h>
#include <string.h>

#include <map>

#include "simt.h"

/* NOLINTBEGIN(bugprone-reserved-identifier): the sanitizers chose the names */
extern "C" __attribute__((weak)) void __asan_poison_memory_region(const void *, size_t);
extern "C" __attribute__((weak)) void __asan_unpoison_memory_region(const void *, size_t);
extern "C" __attribute__((weak)) void __sanitizer_print_stack_trace();
/* NOLINTEND(bugprone-reserved-identifier) */

alignas(16) unsigned long long block_memory[simt::MAX_SHARED_BYTES / sizeof(unsigned long long)];

namespace simt
{
namespace
{

/* As a float it is a NaN, and as an index it is out of range. */
constexpr int GARBAGE = 0xff;
constexpr size_t DEVICE_ALIGNMENT = 256;
constexpr size_t WORD = 4;

/* In place of a thread's number. */
constexpr uint8_t SEVERAL = 0xff;
constexpr uint8_t ATOMICALLY = 0xfe;

/* Time moves on at each barrier, block and kernel.  Zero is never. */
struct History
{
	uint32_t written;
	uint32_t read;
	uint8_t writer;
	uint8_t reader;
};

struct Region
{
	char *start;
	size_t size;
	History *words;

	bool holds(const void *address, size_t length) const
	{
		size_t offset = reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(start);

		return offset < size && length <= size - offset;
	}
};

/* Never destroyed, so that what it holds counts as reachable at exit. */
std::map<const void *, Region> &regions = *new std::map<const void *, Region>;
std::map<const void *, Region> &pinned_regions = *new std::map<const void *, Region>;
size_t total_bytes;
History shared_words[MAX_SHARED_BYTES / WORD];
Region shared = {reinterpret_cast<char *>(block_memory), 0, shared_words};
Region recent[2];

uint32_t now = 1;
uint32_t kernel_began;
uint32_t block_began;

void
set_accessible(const Region &region, bool accessible)
{
	simt::set_accessible(region.start, region.size, accessible);
}

const Region *
find_region(const void *address, size_t size, const std::map<const void *, Region> &among = regions)
{
	auto after = among.upper_bound(address);

	if (after == among.begin() || !(--after)->second.holds(address, size))
		return nullptr;
	return &after->second;
}

[[noreturn]] void
access_fault(const char *what)
{
	if (__sanitizer_print_stack_trace != nullptr)
		__sanitizer_print_stack_trace();
	fault("thread %u of block %u: %s", thread_index(), block_index(), what);
}

const Region &
region_for_kernel(const void *address, size_t size)
{
	if (shared.holds(address, size))
		return shared;
	for (const Region &region : recent)
		if (region.holds(address, size))
			return region;

	const Region *found = find_region(address, size);

	if (found == nullptr)
		access_fault("an access outside device memory and the block's shared memory");
	recent[1] = recent[0];
	recent[0] = *found;
	return *found;
}

bool
is_in_other_block(uint32_t time)
{
	return time >= kernel_began && time < block_began;
}

/* Does no barrier separate that access from one by this thread now? */
bool
is_concurrent(uint32_t time, uint8_t thread, uint8_t self)
{
	return is_in_other_block(time) || (time == now && thread != self);
}

void
note_read(History &word, uint8_t self)
{
	if (word.written == 0)
		access_fault("a read of memory that was never written");
	if (is_concurrent(word.written, word.writer, self))
		access_fault("a read races with a write");
	if (is_in_other_block(word.read))
		return;
	word.reader = word.read == now && word.reader != self ? SEVERAL : self;
	word.read = now;
}

void
note_write(History &word, uint8_t self)
{
	if (is_concurrent(word.written, word.writer, self))
		access_fault("a write races with a write");
	if (is_concurrent(word.read, word.reader, self))
		access_fault("a write races with a read");
	word.written = now;
	word.writer = self;
}

void
note_atomic(History &word, uint8_t self)
{
	if (word.written == 0)
		access_fault("an atomic operation on memory that was never written");
	if (is_concurrent(word.read, word.reader, self) ||
		(word.writer != ATOMICALLY && is_concurrent(word.written, word.writer, self)))
		access_fault("an atomic operation races with a plain one");
	if (!is_in_other_block(word.written))
		word.written = now;
	word.writer = ATOMICALLY;
}

template <void note(History &, uint8_t)>
void
trace(const void *address, size_t size)
{
	if (thread_stack == nullptr || Region{thread_stack, STACK_BYTES, nullptr}.holds(address, size))
		return;

	const Region &region = region_for_kernel(address, size);
	size_t offset = static_cast<const char *>(address) - region.start;

	if (note == note_read && &region != &shared)
		counts.bytes_loaded += size;
	for (size_t word = offset / WORD; word * WORD < offset + size; word++)
		note(region.words[word], thread_index());
}

} // namespace

void
set_accessible(const void *address, size_t size, bool accessible)
{
	if (__asan_poison_memory_region != nullptr)
		(accessible ? __asan_unpoison_memory_region : __asan_poison_memory_region)(address, size);
}

void *
allocate(size_t size)
{
	void *memory = nullptr;
	auto *words = static_cast<History *>(calloc(size / WORD + 1, sizeof(History)));

	if (words == nullptr || posix_memalign(&memory, DEVICE_ALIGNMENT, size) != 0)
		fault("the host is out of memory");
	regions[memory] = {static_cast<char *>(memset(memory, GARBAGE, size)), size, words};
	set_accessible(regions[memory], false);
	total_bytes += size;
	return memory;
}

void
release(void *memory)
{
	auto found = regions.find(memory);

	if (found == regions.end())
		fault("cudaFree of something that is not allocated");
	total_bytes -= found->second.size;
	set_accessible(found->second, true);
	free(found->second.words);
	regions.erase(found);
	free(memory);
	recent[0] = recent[1] = {};
}

void *
allocate_pinned(size_t size)
{
	void *memory = nullptr;

	if (posix_memalign(&memory, DEVICE_ALIGNMENT, size) != 0)
		fault("the host is out of memory");
	pinned_regions[memory] = {static_cast<char *>(memset(memory, GARBAGE, size)), size, nullptr};
	return memory;
}

void
release_pinned(void *memory)
{
	if (pinned_regions.erase(memory) == 0)
		fault("cudaFreeHost of something that is not pinned");
	free(memory);
}

bool
is_pinned(const void *address, size_t size)
{
	return find_region(address, size, pinned_regions) != nullptr;
}

size_t
allocated_bytes()
{
	return total_bytes;
}

void
copy(void *target, const void *source, size_t size, cudaMemcpyKind kind)
{
	bool is_upload = kind == cudaMemcpyHostToDevice;
	const Region *region = find_region(is_upload ? target : source, size);

	if (region == nullptr || find_region(is_upload ? source : target, 1) != nullptr)
		fault("cudaMemcpy outside device memory, or in the wrong direction");
	set_accessible(*region, true);
	memcpy(target, source, size);
	(is_upload ? counts.bytes_uploaded : counts.bytes_downloaded) += size;
	set_accessible(*region, false);
	for (size_t at = 0; is_upload && at < size; at += WORD)
		region->words[(static_cast<char *>(target) - region->start + at) / WORD] = {now, 0, 0, 0};
}

void
begin_kernel()
{
	kernel_began = ++now;
	for (const auto &entry : regions)
		set_accessible(entry.second, true);
}

void
end_kernel()
{
	for (const auto &entry : regions)
		set_accessible(entry.second, false);
}

void
begin_block(size_t shared_bytes)
{
	block_began = ++now;
	shared.size = shared_bytes;
	memset(block_memory, GARBAGE, shared_bytes);
	memset(shared_words, 0, (shared_bytes + WORD - 1) / WORD * sizeof(History));
}

void
pass_barrier()
{
	now++;
}

} // namespace simt

/* NOLINTBEGIN(bugprone-reserved-identifier): the compiler chose the names */

static bool kernels_are_traced;

template <typename Number>
static Number
add_atomically(Number *counter, Number amount)
{
	if (kernels_are_traced)
		simt::trace<simt::note_atomic>(counter, sizeof(*counter));
	*counter += amount;
	return *counter - amount;
}

unsigned
atomicAdd(unsigned *counter, unsigned amount)
{
	return add_atomically(counter, amount);
}

unsigned long long
atomicAdd(unsigned long long *counter, unsigned long long amount)
{
	return add_atomically(counter, amount);
}

#define TRACE_ACCESSES_OF(size)                                                                    \
	void __tsan_read##size(void *address)                                                          \
	{                                                                                              \
		simt::trace<simt::note_read>(address, size);                                               \
	}                                                                                              \
	void __tsan_write##size(void *address)                                                         \
	{                                                                                              \
		simt::trace<simt::note_write>(address, size);                                              \
	}

extern "C"
{
	TRACE_ACCESSES_OF(1)
	TRACE_ACCESSES_OF(2)
	TRACE_ACCESSES_OF(4)
	TRACE_ACCESSES_OF(8)
	TRACE_ACCESSES_OF(16)

	void __tsan_read_range(void *address, size_t size)
	{
		simt::trace<simt::note_read>(address, size);
	}

	void __tsan_write_range(void *address, size_t size)
	{
		simt::trace<simt::note_write>(address, size);
	}

	void __tsan_init()
	{
		kernels_are_traced = true;
	}

	void __tsan_func_entry(void * /* caller */)
	{
	}

	void __tsan_func_exit()
	{
	}
}

/* NOLINTEND(bugprone-reserved-identifier) */
