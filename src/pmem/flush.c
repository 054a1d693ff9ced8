/*
 * cpu_flusher: cache-line flushes by the CPU's own instructions.
 */
#include "pmem/flush.h"

#include <stdatomic.h>
#include <stdint.h>

#if defined(__x86_64__)
#include <cpuid.h>

enum
{
	FLUSH_UNKNOWN,
	FLUSH_CLFLUSH,
	FLUSH_CLFLUSHOPT,
	FLUSH_CLWB
};

static int
flush_instruction(void)
{
	static _Atomic int chosen;
	int instruction = atomic_load_explicit(&chosen, memory_order_relaxed);
	unsigned eax;
	unsigned ebx = 0;
	unsigned ecx;
	unsigned edx;

	if (instruction != FLUSH_UNKNOWN)
		return instruction;
	__get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx);
	if (ebx & bit_CLWB)
		instruction = FLUSH_CLWB;
	else
		instruction = (ebx & bit_CLFLUSHOPT) ? FLUSH_CLFLUSHOPT : FLUSH_CLFLUSH;
	atomic_store_explicit(&chosen, instruction, memory_order_relaxed);
	return instruction;
}

static void
flush_line(uintptr_t line)
{
	int instruction = flush_instruction();

	if (instruction == FLUSH_CLWB)
		__asm__ volatile("clwb (%0)" : : "r"(line) : "memory");
	else if (instruction == FLUSH_CLFLUSHOPT)
		__asm__ volatile("clflushopt (%0)" : : "r"(line) : "memory");
	else
		__asm__ volatile("clflush (%0)" : : "r"(line) : "memory");
}

#define FENCE_INSTRUCTION "sfence"

#elif defined(__aarch64__)

static void
flush_line(uintptr_t line)
{
	__asm__ volatile("dc cvac, %0" : : "r"(line) : "memory");
}

#define FENCE_INSTRUCTION "dsb ish"

#else
#error "pmaccel has cache-line flushes for x86-64 and AArch64 only"
#endif

static void
cpu_flush(const Flusher *self, const void *address, size_t size, const char *site)
{
	uintptr_t end = (uintptr_t) address + size;

	for (uintptr_t line = (uintptr_t) address & -(uintptr_t) CACHE_LINE; line < end;
		 line += CACHE_LINE)
		flush_line(line);
}

static void
cpu_fence(const Flusher *self, const char *site)
{
	__asm__ volatile(FENCE_INSTRUCTION : : : "memory");
}

const Flusher cpu_flusher = {cpu_flush, cpu_fence};
