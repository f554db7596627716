/* Which sources count as changed. Each test records a small tree, edits it, and compares it with the record.
 */
#include "sources/changes.h"

#include <fcntl.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/fs/path/path.h"
#include "sandbox.h"
#include "sources/record.h"

static struct cancel cancel = { .lock = PTHREAD_MUTEX_INITIALIZER };
static struct error error;
static struct source_scope scope;
static struct source_list list;
static struct buffer record;
static const struct source_file *stray;

static void scan(void)
{
	source_list_free(&list);
	ck_assert_msg(source_list_scan(&list, &scope, &error), "%s", error.message);
}

static void record_tree(void)
{
	static const char *const files[] = { "a.c",     "b.c",     "doc/x.txt", "doc/y.md",
					     "lib/c.c", "lib/d.h", "z.txt" };
	static const struct agent agent = { .cancel = &cancel, .workers = 1 };
	static const struct cache cache;
	static const struct job job = { .agent = &agent, .cache = &cache };

	sandbox_enter();
	ck_assert(mkdir("tree", 0700) == 0 && chdir("tree") == 0);
	for (size_t i = 0; i < COUNT_OF(files); i++)
		sandbox_put(files[i], files[i]);
	ck_assert(symlink("lib/d.h", "link") == 0);

	scope.job = &job;
	ck_assert(places_find(&scope.common.places, ".", &error));
	*array_add(&scope.roots) =
		(struct source_root){ text_copy(scope.common.places.work.resolved), text_copy(".") };
	strings_add(&scope.paths, "build");
	scan();
	ck_assert(record_encode(&list, &scope, &record, &error));
}

/* The names of the sources that are changed or backdated, each followed by a space. */
static const char *marked(void)
{
	static char text[256];
	char *end = text;

	*end = '\0';
	for (size_t i = 0; i < list.count; i++)
		if (list.items[i].is_changed || list.items[i].backdated_at > 0)
			end = stpcpy(stpcpy(end, path_within(list.items[i].path, scope.roots.items[0].path)),
				     " ");
	return text;
}

static const char *changed(void)
{
	scan();
	ck_assert_msg(changes_find(&list, &scope, &record, clock_wall(), &stray, &error), "%s",
		      error.message);
	return marked();
}

static void set_old_time(const char *path)
{
	const struct timespec times[] = { { .tv_sec = 1000 }, { .tv_sec = 1000 } };

	ck_assert(utimensat(AT_FDCWD, path, times, 0) == 0);
}

static void relink(const char *target)
{
	ck_assert(unlink("link") == 0 && symlink(target, "link") == 0);
}

START_TEST(bytes_and_modes_count_but_times_and_outputs_do_not)
{
	record_tree();
	set_old_time("a.c");
	sandbox_put("build/a.o", "");
	ck_assert_str_eq(changed(), "");
	sandbox_put("a.c", "A.c");
	ck_assert(chmod("lib/c.c", 0700) == 0);
	ck_assert_str_eq(changed(), "a.c lib/c.c ");
}
END_TEST

START_TEST(new_file_changes_its_directory)
{
	record_tree();
	sandbox_put("lib/e.c", "");
	ck_assert_str_eq(changed(), "lib lib/e.c ");
}
END_TEST

START_TEST(lost_file_changes_its_siblings)
{
	record_tree();
	ck_assert(unlink("a.c") == 0);
	ck_assert_str_eq(changed(), ". b.c doc lib lib/d.h link z.txt ");
}
END_TEST

START_TEST(last_lost_file_of_its_kind_changes_all_with_that_suffix)
{
	record_tree();
	ck_assert(unlink("doc/x.txt") == 0);
	ck_assert_str_eq(changed(), "doc doc/y.md z.txt ");
}
END_TEST

START_TEST(changed_symlink_changes_all_that_it_leads_to)
{
	record_tree();
	relink("doc");
	ck_assert_str_eq(changed(), "doc doc/x.txt doc/y.md link ");
	ck_assert_ptr_null(stray);
}
END_TEST

START_TEST(symlink_to_something_old_outside_is_a_stray)
{
	record_tree();
	sandbox_put("../outside", "");
	set_old_time("../outside");
	relink("../outside");
	ck_assert_str_eq(changed(), "link ");
	ck_assert_ptr_nonnull(stray);
}
END_TEST

START_TEST(record_that_is_cut_short_is_refused)
{
	record_tree();
	while (--record.size > 0) {
		ck_assert(!changes_find(&list, &scope, &record, 0, &stray, &error));
		ck_assert_int_eq(error.kind, ERROR_CORRUPT);
	}
}
END_TEST

START_TEST(only_what_arrives_with_an_old_time_after_the_restore_is_backdated)
{
	struct registry registry = { .scope = &scope };

	record_tree();
	set_old_time("z.txt");
	scan();
	changes_find_backdated(&list, &registry);
	ck_assert_str_eq(marked(), "");

	registry.own.watched_since = clock_wall();
	usleep(20000);
	sandbox_put("a.c", "written in the usual way");
	set_old_time("b.c");
	set_old_time("lib");
	scan();
	changes_find_backdated(&list, &registry);
	ck_assert_str_eq(marked(), "b.c lib lib/c.c lib/d.h ");
}
END_TEST

UNIT_MAIN("changes", bytes_and_modes_count_but_times_and_outputs_do_not, new_file_changes_its_directory,
	  lost_file_changes_its_siblings, last_lost_file_of_its_kind_changes_all_with_that_suffix,
	  changed_symlink_changes_all_that_it_leads_to, symlink_to_something_old_outside_is_a_stray,
	  record_that_is_cut_short_is_refused,
	  only_what_arrives_with_an_old_time_after_the_restore_is_backdated)
