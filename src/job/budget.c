#include "cachepipe/job/budget.h"

#include <inttypes.h>

#include "cachepipe/archive/frame.h"
#include "cachepipe/base/number.h"
#include "cachepipe/base/os/machine.h"
#include "cachepipe/base/text/units.h"

#define BASE_MEMORY (96 * MIB)
#define WORKER_MEMORY (16 * MIB)
#define LEAST_TRANSFER_MEMORY (16 * MIB)
#define CONNECTIONS 16

/* With less memory than this a job is slow enough that taking turns is better. */
#define LEAST_JOB_MEMORY (56 * MIB)
#define LEAST_JOB_DESCRIPTORS 128
#define MOST_JOBS_AT_ONCE 4

/* At most: a worker holds directories and a file; a connection a socket, its wake-up pair and a spill. */
#define DESCRIPTORS_EACH 4
#define DESCRIPTORS_RESERVED 20

/* zstd's tables, beyond the few MiB that low levels need. It tells the size only through its unstable API. */
static size_t table_memory(int level, size_t frame_size)
{
	if (level <= 8)
		return 0;
	return level <= 12 ? 40 * MIB : level <= 19 ? 96 * MIB : most(96 * MIB, 12 * frame_size);
}

static size_t compressor_memory(int level, size_t frame_size)
{
	return table_memory(level, frame_size) + (frame_is_slow(level) ? frame_size : 0);
}

/* This job's part of an amount that the jobs which run at once have between them. */
static uint64_t share(const struct job *job, uint64_t amount)
{
	return most(1, amount / most(1, job->at_once));
}

/* `each` is what one worker needs. */
static size_t whole_memory(const struct agent *agent, size_t each)
{
	size_t workers = agent->workers ? agent->workers : machine_cores();

	/* The other half of a tight limit is for the program itself, the kernel and the build. */
	return agent->memory ? agent->memory
			     : least(BASE_MEMORY + workers * most(each, WORKER_MEMORY), machine_memory() / 2);
}

static size_t worker_memory(size_t frame_size, size_t extra)
{
	/* A worker holds one frame as tar, and the same frame packed, which may be as large. */
	return 2 * most(frame_size, MIB) + extra;
}

unsigned budget_jobs_at_once(const struct agent *agent, size_t count)
{
	size_t each = worker_memory(agent->frame_size, compressor_memory(agent->level, agent->frame_size));
	size_t jobs = least(count, MOST_JOBS_AT_ONCE);

	jobs = least(jobs, whole_memory(agent, each) / most(LEAST_JOB_MEMORY, each + LEAST_TRANSFER_MEMORY));
	jobs = least(jobs, machine_descriptors() / LEAST_JOB_DESCRIPTORS);
	if (agent->workers)
		jobs = least(jobs, agent->workers);
	if (agent->connections)
		jobs = least(jobs, agent->connections);
	return (unsigned)most(1, jobs);
}

static void fit_descriptors(const struct job *job, struct budget *budget)
{
	size_t limit = most(share(job, machine_descriptors()), DESCRIPTORS_RESERVED + 2 * DESCRIPTORS_EACH);
	size_t users = (limit - DESCRIPTORS_RESERVED) / DESCRIPTORS_EACH;

	budget->workers = (unsigned)least(
		budget->workers, most(users / 2, users - least(users, budget->transfer.connections)));
	budget->transfer.connections = (unsigned)least(budget->transfer.connections, users - budget->workers);
}

/*
 * A number of workers that the user gave is divided among the jobs that run at once. The cores are not:
 * caches differ in size, and the large one should have them all once the small one is done.
 */
static struct budget divide(const struct job *job, size_t frame_size, size_t extra, struct spill *spill)
{
	size_t each = worker_memory(frame_size, extra);
	size_t wanted = job->agent->workers ? share(job, job->agent->workers) : machine_cores();
	size_t memory = share(job, whole_memory(job->agent, each));
	bool spill_is_limited = job->agent->spill_limit != 0 && job->agent->spill_limit != UINT64_MAX;
	uint64_t spill_limit =
		spill_is_limited ? share(job, job->agent->spill_limit) : job->agent->spill_limit;

	if (each > most(memory, 2 * AGENT_DEFAULT_FRAME_SIZE))
		warning(job->agent->warnings,
			"one worker may need %s, over the budget of %s, for frames of %s%s",
			units_size(each).text, units_size(memory).text, units_size(frame_size).text,
			extra ? " at this level" : " (a save chooses them, with --frame-size)");

	struct budget budget = {
		.memory = memory,
		.workers = (unsigned)most(1, least(wanted, (memory - least(memory, LEAST_TRANSFER_MEMORY)) / each)),
		.transfer = {
			.connections = job->agent->connections ? (unsigned)share(job, job->agent->connections) : CONNECTIONS,
			.part_size = job->agent->part_size,
			.spill = spill,
		},
	};

	fit_descriptors(job, &budget);
	budget.transfer.workers = budget.workers;
	budget.transfer.memory = memory - least(memory, budget.workers * each);

	/* What waits in a file is held to the same share, so that it waits rather than passes the limit. */
	if (job->agent->stage_in_file && spill_limit < budget.transfer.memory)
		budget.transfer.memory = (size_t)spill_limit;
	budget.transfer.memory = most(budget.transfer.memory, 4 * MIB);
	spill->directory = job->agent->spill_directory;
	spill->limit = spill_limit;
	spill->always = job->agent->stage_in_file;
	return budget;
}

void budget_note(const struct budget *budget, struct report *report)
{
	report->workers = budget->workers;
	report->connections = budget->transfer.connections;
	report->memory = budget->memory;
	report->transfer_memory = budget->transfer.memory;
}

struct budget budget_for_save(const struct job *job, struct report *report)
{
	struct budget budget =
		divide(job, job->agent->frame_size,
		       compressor_memory(job->agent->level, job->agent->frame_size), &report->spill);

	/* Spare frames let a worker go on past one that is slow. */
	budget.spare_frames = least(budget.workers, budget.transfer.memory / 4 / job->agent->frame_size);
	budget.transfer.memory -= budget.spare_frames * job->agent->frame_size;
	budget_note(&budget, report);
	return budget;
}

struct budget budget_for_restore(const struct job *job, size_t frame_size, struct spill *spill)
{
	return divide(job, frame_size, 0, spill);
}

bool budget_check_size(const struct agent *agent, uint64_t entries, uint64_t bytes, struct error *error)
{
	if (entries > agent->max_entries)
		return fail(error, ERROR_FAILED,
			    "more entries than the limit of %" PRIu64 " (raise it with --max-entries)",
			    agent->max_entries);
	return bytes <= agent->max_bytes ||
	       fail(error, ERROR_FAILED,
		    "more unpacked bytes than the limit of %s (raise it with --max-bytes)",
		    units_size(agent->max_bytes).text);
}
