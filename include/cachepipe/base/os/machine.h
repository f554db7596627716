/* The machine, and how much of it this process may use, which in a container is less than there is. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "cachepipe/base/buffer.h"

#define MACHINE_BOOT_ID_SIZE 37

/* Gives a text that differs after each restart. If the kernel does not tell, the text is empty. */
bool machine_boot_id(char id[MACHINE_BOOT_ID_SIZE]);

/* Appends the processor's model and features, a line each. */
void machine_describe_processor(struct buffer *text);

/* Returns the cores in the affinity mask, capped by the cgroup's quota (v1 or v2), and at least 1. */
unsigned machine_cores(void);

/* Returns the least of the cgroup's limit, the address-space limit and physical memory. */
uint64_t machine_memory(void);

/* Whether taking `more` bytes would leave the cgroup or the machine short. Page cache counts as free. */
bool machine_memory_is_short(uint64_t more);

/* Returns the limit on open descriptors. */
unsigned machine_descriptors(void);

/* What all the threads of this process have used so far. */
struct machine_usage {
	int64_t cpu_time;
	uint64_t sleeps;      /* How often a thread gave its core up, to wait. */
	uint64_t preemptions; /* How often a thread lost its core to another. */
};

struct machine_usage machine_usage(void);
