#include "cachepipe/measure/trace.h"

#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include "cachepipe/base/buffer.h"
#include "cachepipe/base/clock.h"
#include "cachepipe/base/text/escape.h"
#include "cachepipe/base/thread.h"
#include "cachepipe/measure/monitor.h"

#define PATIENCE_MS 100

/* Perfetto shows each as a process, with its tracks as threads. */
enum group {
	GROUP_WORK = 1,
	GROUP_REQUESTS,
	GROUP_OPERATIONS,
};

struct track {
	enum group group;
	char name[24];
	int64_t taken_until;
};

struct trace {
	struct monitor monitor;
	FILE *file;
	const struct cancel *cancel;
	enum trace_format format;
	int64_t origin; /* By `clock_now`. */
	int64_t epoch;  /* Added to `clock_now`, the time since the epoch. */

	pthread_mutex_t lock; /* Guards the rest, and keeps events whole. */
	struct {
		struct track *items;
		size_t count;
		size_t capacity;
	} tracks;
	bool lost;
	bool abandoned; /* Its reader held up a job that was cancelled. */
};

static const char *event_name(const struct span *span)
{
	return span->event == SPAN_OPERATION ? "operation" : "request";
}

static const char *purpose_name(const struct span *span)
{
	return span->purpose == SPAN_DATA ? "data" : "metadata";
}

/* A new string of JSON, or NULL. */
static char *describe(const struct trace *trace, const struct span *span)
{
	/* clang-format off */
	json_t *object = json_pack("{ss sI so ss ss ss sI sI sI sI sI sI so ss}",
		"event", event_name(span),
		"operation_id", (json_int_t)span->operation_id,
		"source", escape_json(span->source),
		"backend", span->backend,
		"method", span->method,
		"purpose", purpose_name(span),
		"start", (json_int_t)span->start + trace->epoch,
		"end", (json_int_t)span->end + trace->epoch,
		"offset", (json_int_t)span->offset,
		"size", (json_int_t)span->size,
		"bytes", (json_int_t)span->bytes,
		"attempt", (json_int_t)span->attempt,
		"status", escape_json(span->status),
		"thread", thread_name());
	/* clang-format on */
	bool whole =
		object && (!span->job || json_object_set_new(object, "cache", escape_json(span->job)) == 0);
	char *text = whole ? json_dumps(object, 0) : NULL;

	json_decref(object);
	return text;
}

static void write_text(const struct trace *trace, const struct span *span)
{
	FILE *file = trace->file;

	fprintf(file, "%11.6fs %10.3fms  %-14s %-9s #%-3" PRIu64 " %s %s %s ",
		(double)(span->start - trace->origin) / (double)SECOND,
		(double)(span->end - span->start) / (double)MILLISECOND, thread_name(), event_name(span),
		span->operation_id, span->backend, purpose_name(span), span->method);
	escape_print(file, span->source);
	if (span->job)
		fprintf(file, " cache=%s", span->job);
	fprintf(file, " offset=%" PRIu64 " size=%" PRIu64 " bytes=%" PRIu64 " attempt=%u: ", span->offset,
		span->size, span->bytes, span->attempt);
	escape_print(file, span->status);
	fputc('\n', file);
}

/*
 * The number of a track with the calling thread's name that is free from `start` on, or 0. Slices of one
 * track must not overlap, but one thread can have several spans open, and two threads can share a name.
 */
static size_t take_track(struct trace *trace, enum group group, int64_t start, int64_t end)
{
	for (size_t i = 0; i < trace->tracks.count; i++) {
		struct track *track = &trace->tracks.items[i];

		if (track->group == group && track->taken_until <= start &&
		    strcmp(track->name, thread_name()) == 0) {
			track->taken_until = end;
			return i + 1;
		}
	}
	if (!array_grow(&trace->tracks))
		return 0;

	struct track *track = &trace->tracks.items[trace->tracks.count++];

	*track = (struct track){ .group = group, .taken_until = end };
	snprintf(track->name, sizeof(track->name), "%s", thread_name());
	fprintf(trace->file,
		",\n{\"ph\":\"M\",\"name\":\"thread_name\",\"pid\":%d,\"tid\":%zu,\"args\":{\"name\":\"%s\"}"
		"}",
		(int)group, GROUP_OPERATIONS + trace->tracks.count, track->name);
	return trace->tracks.count;
}

static void write_slice(struct trace *trace, enum group group, const char *name, int64_t start, int64_t end,
			const char *arguments)
{
	size_t track = take_track(trace, group, start, end);

	if (track == 0) {
		trace->lost = true;
		return;
	}
	/* Thread ids start above the groups', as one that equals a process id means its main thread. */
	fprintf(trace->file,
		",\n{\"ph\":\"X\",\"name\":\"%s\",\"pid\":%d,\"tid\":%zu,\"ts\":%.3f,\"dur\":%.3f,\"args\":%"
		"s}",
		name, (int)group, GROUP_OPERATIONS + track, (double)(start - trace->origin) / 1e3,
		(double)(end - start) / 1e3, arguments);
}

/* A pipe that nobody reads may hold up the job, but not its end. One that polls ready takes a whole event. */
static bool begin_event(struct trace *trace)
{
	struct pollfd out = { .fd = fileno(trace->file), .events = POLLOUT };

	pthread_mutex_lock(&trace->lock);
	while (!trace->abandoned && out.fd >= 0 && poll(&out, 1, PATIENCE_MS) == 0)
		trace->abandoned = cancel_raised(trace->cancel);
	if (!trace->abandoned)
		return true;
	pthread_mutex_unlock(&trace->lock);
	return false;
}

/* The trace of a job that was killed is the one most wanted. */
static void end_event(struct trace *trace)
{
	fflush(trace->file);
	pthread_mutex_unlock(&trace->lock);
}

static void finished(struct monitor *monitor, const struct span *span)
{
	struct trace *trace = (struct trace *)monitor;
	char *json = trace->format == TRACE_TEXT ? NULL : describe(trace, span);

	if (!begin_event(trace)) {
		free(json);
		return;
	}
	if (trace->format == TRACE_TEXT)
		write_text(trace, span);
	else if (!json)
		trace->lost = true;
	else if (trace->format == TRACE_NDJSON)
		fprintf(trace->file, "%s\n", json);
	else
		write_slice(trace, span->event == SPAN_REQUEST ? GROUP_REQUESTS : GROUP_OPERATIONS,
			    span->method, span->start, span->end, json);
	end_event(trace);
	free(json);
}

static void worked(struct monitor *monitor, enum stage stage, int64_t start, int64_t end)
{
	static const char *const names[STAGE_COUNT] = { "files", "codec", "network" };
	struct trace *trace = (struct trace *)monitor;

	if (!begin_event(trace))
		return;
	write_slice(trace, GROUP_WORK, names[stage], start, end, "{}");
	end_event(trace);
}

static void begin_timeline(FILE *file)
{
	static const char *const names[] = { NULL, "work", "requests", "operations" };

	fputs("{\"displayTimeUnit\":\"ms\",\"traceEvents\":[", file);
	for (int group = GROUP_WORK; group <= GROUP_OPERATIONS; group++)
		fprintf(file,
			"%s\n{\"ph\":\"M\",\"name\":\"process_name\",\"pid\":%d,\"args\":{\"name\":\"%s\"}}",
			group == GROUP_WORK ? "" : ",", group, names[group]);
	fflush(file);
}

struct trace *trace_open(FILE *file, enum trace_format format, const struct cancel *cancel)
{
	struct trace *trace = memory_new(1, sizeof(*trace));
	int64_t now = clock_now();

	*trace = (struct trace){ .monitor.finished = finished,
				 .file = file,
				 .cancel = cancel,
				 .format = format,
				 .origin = now,
				 .epoch = clock_wall() - now,
				 .lock = PTHREAD_MUTEX_INITIALIZER };
	if (format == TRACE_PERFETTO) {
		trace->monitor.worked = worked;
		begin_timeline(file);
	}
	monitor_add(&trace->monitor);
	return trace;
}

bool trace_close(struct trace *trace, struct error *error)
{
	if (!trace)
		return true;

	bool lost = trace->lost;

	monitor_remove(&trace->monitor);
	if (trace->format == TRACE_PERFETTO && !trace->abandoned)
		fputs("\n]}\n", trace->file);
	pthread_mutex_destroy(&trace->lock);
	free(trace->tracks.items);
	free(trace);
	return !lost || fail(error, ERROR_FAILED, "the trace is incomplete: out of memory");
}
