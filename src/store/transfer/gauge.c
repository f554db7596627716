#include "store/transfer/gauge.h"

#include <stdbool.h>

#include "cachepipe/base/buffer.h"
#include "cachepipe/base/clock.h"
#include "cachepipe/base/number.h"

/* Over less time, a request's latency or a socket's buffer would pass for the link's speed. */
#define LEAST_BUSY_TIME (50 * MILLISECOND)
#define MOST_BUSY_TIME (2 * SECOND)

/* Buffers on the way swallow the start of a part at once. */
#define SWALLOWED (5 * MIB / 4)
#define LAP_TIME (100 * MILLISECOND)

void gauge_time_part(struct gauge *gauge, struct gauge_lap *lap, uint64_t offset, int64_t now)
{
	const struct gauge_lap next = { now, offset, gauge->sending };
	bool is_steady = lap->offset >= SWALLOWED && offset > lap->offset && lap->sending == next.sending;

	if (is_steady && now - lap->time < LAP_TIME)
		return;
	if (is_steady && next.sending == 1) {
		gauge->lone_bytes += offset - lap->offset;
		gauge->lone_time += (uint64_t)(now - lap->time);
	} else if (is_steady) {
		gauge->shared_rate = (offset - lap->offset) * SECOND / (uint64_t)(now - lap->time);
	}
	*lap = next;
}

static bool has_room_for_more_parts(const struct gauge *gauge)
{
	double time = (double)gauge->lone_time / SECOND;

	return time > 0 && (double)gauge->shared_rate * GAUGE_CROWDED >= (double)gauge->lone_bytes / time;
}

static void learn(struct gauge *gauge, const struct gauge_sample *sample)
{
	const struct gauge_sample *last = &gauge->last;
	uint64_t bytes = sample->sent - last->sent;
	int64_t time = sample->time - last->time;
	bool was_busy_throughout = last->sent > 0 && sample->sent < last->ready;
	bool beat_the_estimate = gauge->busy_time > 0 && (double)bytes * (double)gauge->busy_time >
								 (double)gauge->busy_bytes * (double)time;

	if (was_busy_throughout || beat_the_estimate) {
		gauge->busy_bytes += bytes;
		gauge->busy_time += time;
	}
	if (gauge->busy_time > MOST_BUSY_TIME) {
		gauge->busy_bytes /= 2;
		gauge->busy_time /= 2;
	}
}

int64_t gauge_backlog(struct gauge *gauge, int64_t now)
{
	/* A request that is repeated counts its bytes twice. */
	const struct gauge_sample sample = { now, least(gauge->sent, gauge->ready), gauge->ready };

	learn(gauge, &sample);
	gauge->last = sample;
	if (gauge->busy_time < LEAST_BUSY_TIME || gauge->busy_bytes == 0 || has_room_for_more_parts(gauge))
		return 0;

	double backlog =
		(double)(sample.ready - sample.sent) * (double)gauge->busy_time / (double)gauge->busy_bytes;

	/* Until parts have been timed side by side, a second connection may yet halve it. */
	if (gauge->sending > 0 && gauge->shared_rate == 0)
		backlog /= 2;
	return backlog < (double)(3600 * SECOND) ? (int64_t)backlog : 3600 * SECOND;
}
