#include "cli/output/log.h"

#include <stdio.h>
#include <unistd.h>

#include "cachepipe/base/thread.h"
#include "unit.h"

#define THREADS 4
#define LINES 500

static void warn_often(void *context)
{
	(void)context;
	for (int i = 0; i < LINES; i++)
		warning(&log_warnings, "skipping a\nb");
}

START_TEST(lines_from_many_threads_stay_whole)
{
	FILE *log = tmpfile();
	struct thread threads[THREADS];
	struct error error;
	char line[128];
	int count = 0;

	ck_assert_ptr_nonnull(log);
	ck_assert_int_eq(dup2(fileno(log), STDERR_FILENO), STDERR_FILENO);
	log_init(0);
	for (unsigned i = 0; i < THREADS; i++)
		ck_assert(thread_start(&threads[i], "worker", i + 1, warn_often, NULL, &error));
	for (unsigned i = 0; i < THREADS; i++)
		thread_join(&threads[i]);

	ck_assert_int_eq(fseek(log, 0, SEEK_SET), 0);
	for (; fgets(line, sizeof(line), log); count++)
		ck_assert_str_eq(line, "cachepipe: warning: skipping a\\nb\n");
	ck_assert_int_eq(count, THREADS * LINES);
	ck_assert_int_eq(fclose(log), 0);
}
END_TEST

UNIT_MAIN("log", lines_from_many_threads_stay_whole)
