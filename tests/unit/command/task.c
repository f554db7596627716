/* Which restores prove the work done, and what `run` then asks of the save. */
#include "cachepipe/command/task.h"

#include "cachepipe/command/run.h"
#include "unit.h"

static struct task named(enum task_role role, enum report_result result)
{
	return (struct task){ .name = "cache", .role = role, .restore.report.result = result };
}

#define TASKS(...)                                                                                           \
	(&(struct tasks){ .items = (struct task[]){ __VA_ARGS__ },                                           \
			  .count = sizeof((struct task[]){ __VA_ARGS__ }) / sizeof(struct task) })

START_TEST(one_cache_must_prove_the_work_and_all_needed_ones_must_hit)
{
	const struct task proof = named(TASK_PROVES_WORK_DONE, REPORT_HIT);

	ck_assert(tasks_prove_work_done(TASKS(proof)));
	ck_assert(tasks_prove_work_done(TASKS(proof, named(TASK_IS_NEEDED, REPORT_HIT))));
	ck_assert(tasks_prove_work_done(TASKS(proof, named(TASK_SPARES_WORK, REPORT_ERROR))));
	ck_assert(!tasks_prove_work_done(TASKS(proof, named(TASK_IS_NEEDED, REPORT_FALLBACK))));
	ck_assert(!tasks_prove_work_done(TASKS(proof, named(TASK_PROVES_WORK_DONE, REPORT_MISS))));
	ck_assert(!tasks_prove_work_done(
		TASKS(named(TASK_IS_NEEDED, REPORT_HIT), named(TASK_SPARES_WORK, REPORT_HIT))));
	ck_assert(!tasks_prove_work_done(&(struct tasks){ 0 }));
}
END_TEST

START_TEST(a_needed_cache_that_was_left_out_spoils_the_proof)
{
	struct tasks *tasks = TASKS(named(TASK_PROVES_WORK_DONE, REPORT_HIT));

	tasks->lack_one = true;
	ck_assert(!tasks_prove_work_done(tasks));
}
END_TEST

START_TEST(a_hit_that_is_not_whole_proves_nothing)
{
	struct task empty = named(TASK_PROVES_WORK_DONE, REPORT_HIT), mixed = empty;

	empty.restore.report.has_no_files = true;
	mixed.restored.kept_existing = true;
	ck_assert(!tasks_prove_work_done(TASKS(empty)));
	ck_assert(!tasks_prove_work_done(TASKS(mixed)));
}
END_TEST

START_TEST(the_sources_outweigh_the_commit)
{
	struct task task = named(TASK_PROVES_WORK_DONE, REPORT_HIT);

	task.restored.sources = (struct report_sources){ .were_judged = true, .count = 9, .unchanged = 8 };
	ck_assert(!tasks_prove_work_done(TASKS(task)));

	task.commit_is_unsure = true;
	task.restored.sources.unchanged = 9;
	ck_assert(tasks_prove_work_done(TASKS(task)));

	task.restored.sources.were_judged = false;
	ck_assert(!tasks_prove_work_done(TASKS(task)));
}
END_TEST

START_TEST(several_caches_have_one_result)
{
	const struct task hit = named(TASK_SPARES_WORK, REPORT_HIT),
			  miss = named(TASK_SPARES_WORK, REPORT_MISS);

	ck_assert_int_eq(tasks_result(TASKS(named(TASK_PROVES_WORK_DONE, REPORT_HIT), miss)), REPORT_HIT);
	ck_assert_int_eq(tasks_result(TASKS(hit, hit)), REPORT_FALLBACK);
	ck_assert_int_eq(tasks_result(TASKS(miss, miss)), REPORT_MISS);
	ck_assert_int_eq(tasks_result(TASKS(hit, named(TASK_SPARES_WORK, REPORT_ERROR))), REPORT_ERROR);
}
END_TEST

START_TEST(after_an_exact_hit_only_a_named_cache_or_an_update_is_saved)
{
	struct task task = named(TASK_SPARES_WORK, REPORT_HIT);

	ck_assert_ptr_null(run_objection(&task, RUN_SUCCEEDED));
	ck_assert_ptr_nonnull(run_objection(&task, RUN_FAILED));
	ck_assert(run_save_request(&(struct agent){ 0 }, &task, RUN_SUCCEEDED).only_if_changed);
	task.name = NULL;
	ck_assert_ptr_nonnull(run_objection(&task, RUN_SUCCEEDED));
	task.save_request.update = true;
	ck_assert_ptr_null(run_objection(&task, RUN_SUCCEEDED));
}
END_TEST

START_TEST(a_failed_command_makes_no_unit_count_as_unused)
{
	const struct task task = named(TASK_SPARES_WORK, REPORT_MISS);

	ck_assert_ptr_null(run_objection(&task, RUN_FAILED_BUT_SAVES));
	ck_assert(run_save_request(&(struct agent){ 0 }, &task, RUN_FAILED_BUT_SAVES).use_is_partial);
	ck_assert(!run_save_request(&(struct agent){ 0 }, &task, RUN_SUCCEEDED).use_is_partial);
}
END_TEST

UNIT_MAIN("task", one_cache_must_prove_the_work_and_all_needed_ones_must_hit,
	  a_needed_cache_that_was_left_out_spoils_the_proof, a_hit_that_is_not_whole_proves_nothing,
	  the_sources_outweigh_the_commit, several_caches_have_one_result,
	  after_an_exact_hit_only_a_named_cache_or_an_update_is_saved,
	  a_failed_command_makes_no_unit_count_as_unused)
