#include "store/transfer/gauge.h"

#include <stdbool.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/base/number.h"

/* Over less time, a request's latency or a socket's buffer would pass for the link's speed. */
#define LEAST_BUSY_TIME (50 * MILLISECOND)
#define MOST_BUSY_TIME (2 * SECOND)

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
	if (gauge->busy_time < LEAST_BUSY_TIME || gauge->busy_bytes == 0)
		return 0;

	double backlog =
		(double)(sample.ready - sample.sent) * (double)gauge->busy_time / (double)gauge->busy_bytes;

	return backlog < (double)(3600 * SECOND) ? (int64_t)backlog : 3600 * SECOND;
}
