/* Whatever happens to an archive, a restore gives the saved tree or changes nothing. */
#include <glob.h>

#include "cachepipe/fs/write/write.h"
#include "trial.h"

#define ARCHIVE "store/key.tar.zst"

enum way {
	WHOLE,
	SUBSET,
	SPLIT,
	WAYS
};

static const char *const way_names[] = { "whole", "by PATH", "split" };

struct bench {
	struct trial trial;
	enum way way;
	struct buffer archive;
	unsigned long before, after;
	unsigned tried, harmless;
};

static void reset(void)
{
	trial_remove("to");
	trial_plant("to", true);
}

static void open_bench(struct bench *bench, enum way way)
{
	*bench = (struct bench){ .way = way };
	trial_read(ARCHIVE, &bench->archive);
	trial_open(&bench->trial, "to");
	bench->trial.cache.paths.count = way == SUBSET ? 1 : 2;
	bench->trial.restore.split = way == SPLIT ? RESTORE_SPLIT_SHARE : RESTORE_SPLIT_OFF;
	bench->trial.restore.split_share = 0.5;
	reset();
	ck_assert_str_eq(trial_run(&bench->trial, trial_restore).message, "");
	bench->after = trial_fingerprint("to");
	reset();
	bench->before = trial_fingerprint("to");
	ck_assert(bench->before != bench->after);
}

static void close_bench(struct bench *bench, const char *damage)
{
	printf("# %s: %u %s of %zu bytes, %u of them harmless\n", way_names[bench->way], bench->tried, damage,
	       bench->archive.size, bench->harmless);
	fflush(stdout);
	trial_write(ARCHIVE, bench->archive.data, bench->archive.size);
	buffer_free(&bench->archive);
	trial_close(&bench->trial);
}

/* Restores the first `size` bytes. True if that worked. */
static bool try(struct bench *bench, size_t size, const char *damage, size_t place)
{
	trial_write(ARCHIVE, bench->archive.data, size);

	struct error error = trial_run(&bench->trial, trial_restore);
	bool worked = error.kind == ERROR_NONE;

	require(trial_fingerprint("to") == (worked ? bench->after : bench->before),
		"%s, %s %zu: the wrong tree, after '%s'", way_names[bench->way], damage, place,
		error.message);
	require(error.kind != ERROR_PARTIAL, "%s %zu: %s", damage, place, error.message);
	bench->tried++;
	bench->harmless += worked;
	if (worked)
		reset();
	return worked;
}

START_TEST(every_cut_is_an_error_that_changes_nothing)
{
	struct bench bench;

	trial_enter();
	trial_save_sample();
	for (enum way way = 0; way < WAYS; way++) {
		/* The indexed ways miss the footer first, wherever the cut is. */
		unsigned stride = trial_rounds > 1 ? 1 : way != WHOLE || SANITIZED ? 31 : 1;

		open_bench(&bench, way);
		for (size_t size = trial_random(stride); size < bench.archive.size; size += stride)
			require(!try(&bench, size, "cut at", size), "an archive cut at %zu was restored",
				size);
		close_bench(&bench, "cuts");
	}
}
END_TEST

START_TEST(a_flipped_bit_is_an_error_that_changes_nothing_or_is_harmless)
{
	struct bench bench;

	trial_enter();
	trial_save_sample();
	for (enum way way = 0; way < WAYS; way++) {
		open_bench(&bench, way);

		size_t bits = 8 * bench.archive.size, stride = 1 + (SANITIZED ? 400 : 100) / trial_rounds;

		for (size_t start = 0; start < bits; start += stride) {
			size_t bit = (start + trial_random((unsigned)stride)) % bits;

			bench.archive.data[bit / 8] ^= (uint8_t)(1 << bit % 8);
			require(!try(&bench, bench.archive.size, "bit", bit) || way != WHOLE,
				"a whole restore overlooked bit %zu", bit);
			bench.archive.data[bit / 8] ^= (uint8_t)(1 << bit % 8);
		}
		close_bench(&bench, "flipped bits");
	}
}
END_TEST

/* A lost or damaged pack is a miss, which `trial_run` does not expect. True if the tree was restored. */
static bool try_incremental(struct bench *bench, const char *file, size_t place)
{
	struct report report;

	trial_restore(&bench->trial, &report);

	bool worked = report.result == REPORT_HIT;

	require(trial_fingerprint("to") == (worked ? bench->after : bench->before),
		"%s, damaged at %zu: the wrong tree, after '%s'", file, place, report.error.message);
	require(worked || report.error.kind != ERROR_PARTIAL, "%s: %s", file, report.error.message);
	if (worked)
		reset();
	return worked;
}

/* Cuts a file, and flips a bit of it, at one place after another. Gives how many of those were noticed. */
static unsigned damage_file(struct bench *bench, const char *file)
{
	struct buffer bytes = { 0 };
	unsigned stride = trial_rounds > 1 ? 1 : SANITIZED ? 17 : 3, refused = 0;

	trial_read(file, &bytes);
	for (size_t place = trial_random(stride); place < bytes.size; place += stride) {
		uint8_t bit = (uint8_t)(1 << trial_random(8));

		trial_write(file, bytes.data, place);
		refused += !try_incremental(bench, file, place);
		bytes.data[place] ^= bit;
		trial_write(file, bytes.data, bytes.size);
		refused += !try_incremental(bench, file, place);
		bytes.data[place] ^= bit;
		bench->tried += 2;
	}
	trial_write(file, bytes.data, bytes.size);
	buffer_free(&bytes);
	return refused;
}

static unsigned damage_files(struct bench *bench, const char *pattern)
{
	unsigned refused = 0;
	glob_t found;

	must(glob(pattern, 0, NULL, &found));
	bench->tried = 0;
	for (size_t i = 0; i < found.gl_pathc; i++)
		refused += damage_file(bench, found.gl_pathv[i]);
	globfree(&found);
	printf("# %s: %u cuts and flipped bits, %u of them refused\n", pattern, bench->tried, refused);
	fflush(stdout);
	return refused;
}

START_TEST(damage_to_an_incremental_cache_gives_the_tree_or_changes_nothing)
{
	struct bench bench;

	trial_enter();
	trial_save_sample();
	trial_save_incrementally();
	open_bench(&bench, WHOLE);
	ck_assert_uint_gt(damage_files(&bench, ARCHIVE), 0);
	ck_assert_uint_gt(damage_files(&bench, "store/@packs/*"), 0);

	/* What is wrong in the local cache is fetched again. */
	bench.trial.agent.local_cache = "local";
	bench.trial.agent.local_cache_size = GIB;
	ck_assert(try_incremental(&bench, "nothing", 0));
	ck_assert_uint_eq(damage_files(&bench, "local/*"), 0);
	buffer_free(&bench.archive);
	trial_close(&bench.trial);
}
END_TEST

/* Two entries of one name may both be written before either frame is found out. */
START_TEST(a_piece_never_lands_in_a_file_that_was_reused)
{
	const struct payload piece = { .kind = PAYLOAD_NEXT_PIECE,
				       .entry.name = "file",
				       .data = (const uint8_t *)"new",
				       .extents = &(struct extent){ 0, 3 },
				       .extent_count = 1 };
	struct buffer content = { 0 };
	struct error error;

	trial_enter();
	trial_write("file", "old", 3);

	struct stage_dir *stage_dir = stage_dir_open(sandbox, false, &error);

	must(!stage_dir || linkat(AT_FDCWD, "file", stage_dir->tree, "file", 0));
	ck_assert(!write_payload(stage_dir, &(struct cursor){ 0 }, &piece, &error));
	ck_assert_int_eq(error.kind, ERROR_CORRUPT);
	stage_dir_close(stage_dir, 1);
	trial_read("file", &content);
	ck_assert_mem_eq(content.data, "old", 3);
	buffer_free(&content);
}
END_TEST

UNIT_MAIN("damage", every_cut_is_an_error_that_changes_nothing,
	  a_flipped_bit_is_an_error_that_changes_nothing_or_is_harmless,
	  damage_to_an_incremental_cache_gives_the_tree_or_changes_nothing,
	  a_piece_never_lands_in_a_file_that_was_reused)
