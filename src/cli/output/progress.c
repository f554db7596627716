#include "cli/output/progress.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/base/text/units.h"
#include "cli/output/log.h"

#define BAR_WIDTH 16
#define TERMINAL_INTERVAL (100 * MILLISECOND)
#define LOG_INTERVAL (10 * SECOND)
#define EAGER_LOG_INTERVAL SECOND

void progress_format(char *line, size_t size, const char *verb, const struct job_progress *counters,
		     int64_t elapsed, bool bar)
{
	uint64_t moved = counters->archive_bytes, total = counters->archive_total;
	uint64_t entries = counters->entries;
	double seconds = (double)elapsed / (double)SECOND;
	struct units_text rate = units_size(elapsed > 0 ? (uint64_t)((double)moved / seconds) : 0);
	char picture[BAR_WIDTH + 4] = "";

	if (total == 0) {
		snprintf(line, size, "%s: %" PRIu64 " entries, %s as %s, %s/s, %.0fs", verb, entries,
			 units_size(counters->content_bytes).text, units_size(moved).text, rate.text,
			 seconds);
		return;
	}

	double share = moved < total ? (double)moved / (double)total : 1;

	if (bar) {
		snprintf(picture, sizeof(picture), "[%*s] ", BAR_WIDTH, "");
		memset(picture + 1, '#', (size_t)(share * BAR_WIDTH));
	}
	snprintf(line, size, "%s: %s%d%% of %s, %" PRIu64 " entries, %s/s, %.0fs", verb, picture,
		 (int)(share * 100), units_size(total).text, entries, rate.text, seconds);
}

/* A line that wrapped could not be erased. */
static size_t terminal_width(void)
{
	struct winsize window;

	return ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 0 ? window.ws_col : 80;
}

/* The total is known only once that of every cache which has moved anything is. */
static void add_up(const struct tasks *tasks, struct job_progress *sum)
{
	bool total_is_known = true;

	for (size_t i = 0; i < tasks->count; i++) {
		const struct job_progress *counters = &tasks->items[i].progress;

		sum->entries += counters->entries;
		sum->content_bytes += counters->content_bytes;
		sum->archive_bytes += counters->archive_bytes;
		sum->archive_total += counters->archive_total;
		if (counters->archive_bytes > 0 && counters->archive_total == 0)
			total_is_known = false;
	}
	if (!total_is_known)
		sum->archive_total = 0;
}

static void display(void *context)
{
	struct progress *progress = context;
	bool terminal = log_is_terminal();
	char line[160];

	while (cancel_sleep(&progress->stop, progress->interval)) {
		size_t width = terminal ? terminal_width() : sizeof(line);
		struct job_progress sum = { 0 };

		add_up(progress->tasks, &sum);
		progress_format(line, width < sizeof(line) ? width : sizeof(line), progress->verb, &sum,
				clock_now() - progress->start, terminal);
		log_status(line);
	}
	log_clear_status();
}

void progress_start(struct progress *progress, const char *verb, struct tasks *tasks,
		    const struct options *options)
{
	bool always = strcmp(options->progress, "always") == 0;
	struct error ignored;

	for (size_t i = 0; i < tasks->count; i++)
		tasks->items[i].progress = (struct job_progress){ 0 };
	*progress = (struct progress){ .verb = verb, .tasks = tasks, .start = clock_now() };
	cancel_init(&progress->stop, NULL);
	if (log_is_terminal())
		progress->interval = TERMINAL_INTERVAL;
	else
		progress->interval = always ? EAGER_LOG_INTERVAL : LOG_INTERVAL;
	if (always || (strcmp(options->progress, "auto") == 0 && options->verbosity >= 0))
		thread_start(&progress->thread, "progress", 1, display, progress, &ignored);
}

void progress_stop(struct progress *progress)
{
	cancel_raise(&progress->stop, &(struct error){ .kind = ERROR_CANCELLED });
	thread_join(&progress->thread);
	cancel_destroy(&progress->stop);
}
