/* The summary and the traces, on a scripted clock. */
#include <jansson.h>
#include <string.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/measure/summary.h"
#include "cachepipe/measure/trace.h"
#include "scripted_clock.h"
#include "unit.h"

static int64_t now;

static int64_t scripted(void)
{
	return now;
}

static struct span start_at(int64_t second, enum span_event event)
{
	struct span span = { .event = event,
			     .source = "s3://b/\xff\n",
			     .backend = "s3",
			     .method = "GET",
			     .size = 100,
			     .attempt = 1 };

	now = second * SECOND;
	monitor_start(&span);
	return span;
}

static void finish_at(int64_t second, struct span *span, uint64_t bytes, const char *status)
{
	now = second * SECOND;
	span->bytes = bytes;
	monitor_finish(span, status);
}

/* Requests over seconds 1-4 and 2-5, of which the second fails, and its retry over 8-9. */
static void play(void)
{
	struct span operation = start_at(0, SPAN_OPERATION);
	struct span first = start_at(1, SPAN_REQUEST), second = start_at(2, SPAN_REQUEST);

	finish_at(4, &first, 100, "ok");
	finish_at(5, &second, 50, "HTTP 503");
	monitor_work(STAGE_CODEC, 5 * SECOND, 7 * SECOND);
	second = start_at(8, SPAN_REQUEST);
	second.attempt = 2;
	finish_at(9, &second, 100, "ok");
	finish_at(10, &operation, 200, "ok");
}

START_TEST(busy_time_is_the_union_of_the_requests)
{
	struct summary summary;

	clock_inject(scripted);
	summary_init(&summary);
	monitor_add(&summary.monitor);
	play();

	struct summary_totals io = summary_take(&summary);

	ck_assert_int_eq(io.busy, 5 * SECOND);
	ck_assert_uint_eq(summary_bandwidth(&io), 50);
	ck_assert(io.operations == 1 && io.requests == 3 && io.retries == 1 && io.errors == 1 &&
		  io.peak == 2);
	ck_assert(io.requested_bytes == 300 && io.transferred_bytes == 250);
	io = summary_take(&summary);
	ck_assert(io.busy == 0 && io.requests == 0 && summary_bandwidth(&io) == 0);
	monitor_remove(&summary.monitor);
	summary_destroy(&summary);
}
END_TEST

START_TEST(start_that_is_heard_late_counts_no_time_twice)
{
	struct summary summary;

	clock_inject(scripted);
	summary_init(&summary);
	monitor_add(&summary.monitor);

	struct span span = start_at(1, SPAN_REQUEST);

	finish_at(5, &span, 0, "ok");
	span = start_at(4, SPAN_REQUEST);
	finish_at(6, &span, 0, "ok");
	ck_assert_int_eq(summary_take(&summary).busy, 5 * SECOND);
	monitor_remove(&summary.monitor);
	summary_destroy(&summary);
}
END_TEST

static const char *traced(enum trace_format format)
{
	static char text[8192];
	FILE *file = fmemopen(text, sizeof(text), "w");
	struct error error;

	now = 0;
	clock_inject(scripted);

	struct trace *trace = trace_open(file, format, &(struct cancel){ 0 });

	ck_assert_ptr_nonnull(trace);
	play();
	ck_assert(trace_close(trace, &error));
	ck_assert_int_eq(fclose(file), 0);
	return text;
}

static size_t count_lines(const char *text)
{
	size_t count = 0;

	for (; *text; text++)
		count += *text == '\n';
	return count;
}

static json_int_t integer(const json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

static const char *string(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

START_TEST(ndjson_has_a_line_for_each_span_and_none_for_work)
{
	const char *text = traced(TRACE_NDJSON);
	json_t *first = json_loads(text, JSON_DISABLE_EOF_CHECK, NULL);

	ck_assert_uint_eq(count_lines(text), 4);
	ck_assert_pstr_eq(string(first, "source"), "s3://b/\\xff\n");
	ck_assert_int_eq(integer(first, "end") - integer(first, "start"), 3 * SECOND);
	ck_assert_int_lt(llabs(integer(first, "start") - clock_wall()), 60 * SECOND);
	json_decref(first);
}
END_TEST

START_TEST(text_keeps_each_span_on_one_line)
{
	const char *text = traced(TRACE_TEXT);

	ck_assert_uint_eq(count_lines(text), 4);
	ck_assert_ptr_nonnull(
		strstr(text, "GET s3://b/\\xff\\n offset=0 size=100 bytes=50 attempt=1: HTTP 503\n"));
}
END_TEST

START_TEST(timeline_puts_overlapping_requests_on_separate_tracks)
{
	json_t *timeline = json_loads(traced(TRACE_PERFETTO), 0, NULL);
	json_t *events = json_object_get(timeline, "traceEvents");
	const json_t *slices[5] = { 0 };
	size_t count = 0;

	for (size_t i = 0; i < json_array_size(events); i++) {
		if (strcmp(string(json_array_get(events, i), "ph"), "X") != 0)
			continue;
		ck_assert_uint_lt(count, 5);
		slices[count++] = json_array_get(events, i);
	}
	ck_assert_uint_eq(count, 5);
	ck_assert_int_ne(integer(slices[0], "tid"), integer(slices[1], "tid"));
	ck_assert_int_eq(integer(slices[0], "tid"), integer(slices[3], "tid"));
	ck_assert_pstr_eq(string(slices[2], "name"), "codec");
	ck_assert_double_eq(json_number_value(json_object_get(slices[2], "ts")), 5e6);
	ck_assert_double_eq(json_number_value(json_object_get(slices[2], "dur")), 2e6);
	json_decref(timeline);
}
END_TEST

UNIT_MAIN("observation", busy_time_is_the_union_of_the_requests,
	  start_that_is_heard_late_counts_no_time_twice, ndjson_has_a_line_for_each_span_and_none_for_work,
	  text_keeps_each_span_on_one_line, timeline_puts_overlapping_requests_on_separate_tracks)
