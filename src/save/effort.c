#include "save/effort.h"

#include "cachepipe/base/clock.h"
#include "cachepipe/base/number.h"

/* Within a frame of this size zstd finds the copies of a file that lie some thousand files apart. */
#define LARGE_FRAME (32 * MIB)

/* A large frame is worth its memory only if it packs about as small as an ordinary one might. */
#define RATIO_FOR_LARGE_FRAMES 4.0

/* What hardly shrinks at one level will not at another. */
#define RATIO_FOR_HIGHER_LEVELS 1.1

/* The ledger has a say once it has this much new time to tell of. */
#define LEDGER_PERIOD (100 * MILLISECOND)

struct rung {
	int level;
	bool wants_large_frames;
	size_t tables;   /* A worker's, with large frames. */
	int64_t backlog; /* That keeps the link busy while such a frame is packed, and so calls for one. */
};

/* Higher levels would need more memory than the default budget has, and gain little. */
static const struct rung ladder[] = {
	{ 1, false, 1 * MIB, 0 },
	{ AGENT_DEFAULT_LEVEL, false, 1 * MIB, 0 },
	{ AGENT_DEFAULT_LEVEL, false, 1 * MIB, 0 },
	{ AGENT_DEFAULT_LEVEL, true, 4 * MIB, 200 * MILLISECOND },
	{ 6, true, 6 * MIB, 500 * MILLISECOND },
	{ 7, true, 9 * MIB, 1000 * MILLISECOND },
	{ 9, true, 15 * MIB, 1500 * MILLISECOND },
};

#define LIGHT_RUNG 1 /* The default level, as FRAME_LIGHT. */
#define DEFAULT_RUNG 2
#define TOP_RUNG (COUNT_OF(ladder) - 1)

void effort_init(struct effort *effort, const struct job *job, const struct budget *budget,
		 const struct ledger *ledger)
{
	*effort = (struct effort){
		.job = job,
		.level = job->agent->level,
		.frame_size = job->agent->frame_size,
		.budget = budget,
		.rung = DEFAULT_RUNG,
		.reviewed = *ledger,
	};
}

/* Whether the workers' buffers and tables fit in the budget, beside what the upload has taken of it. */
static bool fits(const struct effort *effort, const struct rung *rung, size_t frame_size,
		 size_t upload_memory)
{
	const struct budget *budget = effort->budget;
	size_t packed = (budget->workers + budget->spare_frames) * effort->largest_packed;

	return budget->workers * (frame_size + rung->tables) + packed + upload_memory <= budget->memory;
}

size_t effort_frame_limit(const struct effort *effort)
{
	const struct job *job = effort->job;
	bool may_grow = job->agent->level_is_auto && job->agent->frame_size == AGENT_DEFAULT_FRAME_SIZE &&
			!job->cache->incremental;

	return may_grow && effort->budget->workers * LARGE_FRAME < effort->budget->memory
		       ? LARGE_FRAME
		       : job->agent->frame_size;
}

/* By what most of the time went to since the ledger's last say. */
static size_t rung_by_ledger(struct effort *effort, const struct ledger *ledger)
{
	const struct ledger before = effort->reviewed;
	int64_t elapsed = ledger_elapsed(ledger) - ledger_elapsed(&before);

	if (elapsed < LEDGER_PERIOD)
		return effort->rung;
	effort->reviewed = *ledger;
	if (ledger->spent[STAGE_NETWORK] - before.spent[STAGE_NETWORK] > elapsed / 2)
		return least(effort->rung + 1, TOP_RUNG);

	/* Above the default, compression is only paid for by a backlog, which the caller looks at next. */
	bool zstd_is_the_wait = ledger->spent[STAGE_CODEC] - before.spent[STAGE_CODEC] > elapsed / 2;

	return zstd_is_the_wait && effort->rung <= DEFAULT_RUNG ? 0 : DEFAULT_RUNG;
}

static size_t rung_by_backlog(int64_t backlog)
{
	size_t rung = TOP_RUNG;

	while (rung > DEFAULT_RUNG && backlog < ladder[rung].backlog)
		rung--;
	return rung > DEFAULT_RUNG ? rung : 0;
}

/* The ratio of the latest frames, of which each older one counts a quarter less. */
static double note_frame(struct effort *effort, const struct frame *frame)
{
	effort->largest_packed = most(effort->largest_packed, frame->packed_size);
	effort->tar_bytes = effort->tar_bytes * 0.75 + frame->tar_size;
	effort->packed_bytes = effort->packed_bytes * 0.75 + frame->packed_size;
	return effort->tar_bytes / effort->packed_bytes;
}

/* Takes the highest rung up to `wanted` that memory allows. Large frames gain more than a level does. */
static void settle(struct effort *effort, size_t wanted, double ratio, size_t upload_memory)
{
	size_t frame_size = effort->job->agent->frame_size, large = effort_frame_limit(effort);

	if (ladder[wanted].wants_large_frames && ratio >= RATIO_FOR_LARGE_FRAMES &&
	    fits(effort, &ladder[DEFAULT_RUNG + 1], large, upload_memory))
		frame_size = large;
	while (wanted > DEFAULT_RUNG && !fits(effort, &ladder[wanted], frame_size, upload_memory))
		wanted--;
	effort->rung = wanted;
	effort->level = ladder[wanted].level;
	effort->is_light = wanted == LIGHT_RUNG;
	effort->frame_size = frame_size;
}

void effort_review(struct effort *effort, const struct frame *frame, struct upload *upload,
		   const struct ledger *ledger)
{
	if (!effort->job->agent->level_is_auto)
		return;

	double ratio = note_frame(effort, frame);
	size_t wanted = most(rung_by_ledger(effort, ledger), rung_by_backlog(upload_backlog(upload)));

	if (ratio < RATIO_FOR_HIGHER_LEVELS)
		wanted = least(wanted, DEFAULT_RUNG);

	/* There the ledger counts hashing as zstd, and a pack is fetched by many more jobs than wrote it. */
	if (effort->job->cache->incremental)
		wanted = most(wanted, LIGHT_RUNG);
	settle(effort, wanted, ratio, upload_memory(upload));
}

void effort_free_compressor(struct compressor *compressor)
{
	ZSTD_freeCCtx(compressor->context);
	compressor->context = NULL;
}

static enum frame_tuning choose_tuning(const struct effort *effort, int level, const struct buffer *data)
{
	const struct agent *agent = effort->job->agent;

	if (agent->frame_size > AGENT_DEFAULT_FRAME_SIZE || data->size > agent->frame_size + FRAME_SLACK)
		return FRAME_FAR;
	if (level <= AGENT_DEFAULT_LEVEL && frame_looks_random(data))
		return FRAME_REPEATS_ONLY;
	return level == AGENT_DEFAULT_LEVEL && effort->is_light ? FRAME_LIGHT : FRAME_USUAL;
}

bool effort_pack(const struct effort *effort, struct compressor *compressor, const struct buffer *data,
		 struct frame *frame, const struct cancel *cancel, struct error *error)
{
	const struct agent *agent = effort->job->agent;
	int level = effort->level;
	enum frame_tuning tuning = choose_tuning(effort, level, data);

	/* A new one, so that the tables of a higher level are given back. */
	if (!compressor->context || compressor->level != level || compressor->tuning != tuning) {
		effort_free_compressor(compressor);
		*compressor = (struct compressor){ frame_compressor(level, tuning, error), level, tuning };
		if (!compressor->context)
			return false;
	}

	/* No rung takes long enough to keep a signal waiting, and heeding one costs a copy of the data. */
	return frame_pack(frame, compressor->context, data, frame_is_slow(agent->level) ? cancel : NULL,
			  error);
}
