/*
 * How use is seen. Making, writing, touching or linking a file moves its ctime, and reading it moves its
 * access time. But on the usual `relatime` mount, a read does so only while the access time is no later than
 * the ctime, or is a day old. So a job's first restore sets back each access time that is later, and every
 * restore notes when it ends. A file has been used if its ctime has passed that moment, or if its access time
 * is later than its ctime: it has then been read, or at least a read would have left no trace.
 *
 * How saves are counted. Each wrapped step of a job restores and saves, but a job counts as one save, and
 * what an earlier step used has been used by the job. Where the CI does not name its runs, a job is taken to
 * have ended when the key changes, when the PATHs are gone, or when a command comes round again.
 */
#include "cachepipe/job/use.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/base/digest.h"
#include "cachepipe/base/io.h"
#include "cachepipe/base/os/files.h"
#include "cachepipe/fs/read/walk.h"
#include "cachepipe/fs/stamp.h"
#include "cachepipe/job/state_file.h"
#include "job/use_record.h"

#define FOLDER "use"
#define LABEL "cachepipe use 1"

#define LONGEST_JOB (24 * 3600 * SECOND)

/* File times come from a clock that ticks every few milliseconds. */
#define LONGEST_TICK_IN_MILLISECONDS 20

struct use {
	const struct job *job;
	char file_name[2 * DIGEST_SIZE + 1];
	struct use_rules rules; /* Of a save. */
	bool is_sparing;

	/* The rest is kept in the state directory. Its times are in nanoseconds. */
	struct use_record record;
	int64_t restored_at; /* The file time at which the last restore ended, */
	int64_t saved_at;    /* and the last save, whatever came of it. */

	/* The job that the last restore or save belonged to. */
	char *job_name;
	int64_t job_began;
	struct strings job_commands; /* A digest of each that it has wrapped. */
	bool job_is_counted;         /* One of its saves has counted against the unused units. */
};

/* The state directory */

static int64_t in_milliseconds(int64_t time)
{
	return time / MILLISECOND;
}

static void hex_digest_of(const struct buffer *text, char hex[2 * DIGEST_SIZE + 1])
{
	uint8_t digest[DIGEST_SIZE] = { 0 };
	struct error ignored;

	digest_of(buffer_text(text), text->size, digest, &ignored);
	digest_hex(digest, DIGEST_SIZE, hex);
}

/* The file is named after where the PATHs lie on this agent, whatever their order. */
static void name_file(struct use *use, const struct places *places)
{
	CLEANUP(strings_free) struct strings paths = { 0 };
	CLEANUP(buffer_free) struct buffer text = { 0 };
	struct error ignored;

	for (size_t i = 0; i < use->job->cache->paths.count; i++) {
		CLEANUP(strings_free) struct strings names = { 0 };
		bool has_name = places_names(places, use->job->cache->paths.items[i], &names, &ignored);
		AUTO_FREE char *path = has_name ? places_path(places, names.items[0], &ignored) : NULL;

		if (path)
			strings_addf(&paths, "%s %s", names.items[0], path);
	}
	strings_sort(&paths);
	for (size_t i = 0; i < paths.count; i++)
		buffer_printf(&text, "%s\n", paths.items[i]);
	hex_digest_of(&text, use->file_name);
}

static void merge_stored(struct use *use, struct wire_in *in)
{
	struct use_record stored = { 0 };

	use_record_decode(in, in_milliseconds(clock_wall()), &stored);
	use_record_merge_stored(&use->record, &stored);
	free(stored.items);
}

static struct use *load(const struct job *job, const struct places *places)
{
	struct use *use = memory_new(1, sizeof(*use));
	CLEANUP(buffer_free) struct buffer bytes = { 0 };

	use->job = job;
	name_file(use, places);

	int fd = state_file_open(job->agent, FOLDER, use->file_name);
	bool is_read = fd >= 0 && state_file_read_part(fd, &bytes);
	struct wire_in in = { .at = bytes.data, .left = bytes.size };

	io_close(fd);
	if (!is_read || !wire_take_label(&in, LABEL))
		return use;
	use->restored_at = (int64_t)wire_get_u64(&in);
	use->saved_at = (int64_t)wire_get_u64(&in);
	use->job_name = text_copy(wire_get_string(&in));
	use->job_began = (int64_t)wire_get_u64(&in);
	wire_get_strings(&in, &use->job_commands);
	use->job_is_counted = wire_get_u32(&in) != 0;
	use_record_decode(&in, in_milliseconds(clock_wall()), &use->record);
	merge_stored(use, &in);
	return use;
}

static void free_use(struct use *use)
{
	free(use->record.items);
	free(use->job_name);
	strings_free(&use->job_commands);
	free(use);
}

static void keep_and_free(struct use *use)
{
	CLEANUP(buffer_free) struct buffer bytes = { 0 };
	struct wire_out out = { .buffer = &bytes };
	int64_t now = in_milliseconds(clock_wall());

	wire_put_string(&out, LABEL);
	wire_put_u64(&out, (uint64_t)use->restored_at);
	wire_put_u64(&out, (uint64_t)use->saved_at);
	wire_put_string(&out, use->job_name);
	wire_put_u64(&out, (uint64_t)use->job_began);
	wire_put_strings(&out, &use->job_commands);
	wire_put_u32(&out, use->job_is_counted);
	use_record_encode(&use->record, USE_KNOWN, now, &out);
	use_record_encode(&use->record, USE_STORED, now, &out);
	if (!out.failed)
		state_file_write(use->job->agent, FOLDER, use->file_name, &bytes, 1);
	free_use(use);
}

/* Jobs and their steps */

static const char *name_of_job(const struct job *job)
{
	return job->agent->run_id ? job->agent->run_id : job->cache->key ? job->cache->key : "";
}

static bool is_same_job(const struct use *use)
{
	return use->job_name && strcmp(use->job_name, name_of_job(use->job)) == 0 &&
	       (use->job->agent->run_id || clock_wall() - use->job_began < LONGEST_JOB);
}

static void begin_job(struct use *use)
{
	free(use->job_name);
	use->job_name = text_copy(name_of_job(use->job));
	use->job_began = clock_wall();
	strings_free(&use->job_commands);
	use->job_is_counted = false;
}

static void digest_command(const struct agent *agent, char hex[2 * DIGEST_SIZE + 1])
{
	CLEANUP(buffer_free) struct buffer words = { 0 };

	for (char **word = agent->command; word && *word; word++)
		buffer_printf(&words, "%s\n", *word);
	hex_digest_of(&words, hex);
}

/* Looking at the tree */

struct use_scan {
	struct use *use;
	const struct scope *scope;
	int64_t now;
	bool is_for_restore, sets_times_back;

	struct use_record seen;
	struct {
		struct device {
			uint64_t number;
			bool shows_reads;
		} * items;
		size_t count, capacity;
	} devices;
};

/* A time without a fraction may come from a file system that keeps none, and so be up to a second early. */
static int64_t latest_meaning(struct timespec time)
{
	return (int64_t)((uint64_t)time.tv_sec * SECOND +
			 (time.tv_nsec ? (uint64_t)time.tv_nsec : SECOND - 1));
}

static bool hides_reads(const struct stat *status)
{
	return clock_before(status->st_ctim, status->st_atim);
}

/* When a file was used, if it has been since the last restore; otherwise 0. */
static int64_t time_of_use(const struct use *use, const struct stat *status)
{
	int64_t changed = latest_meaning(status->st_ctim), read = latest_meaning(status->st_atim);

	/* A walk cannot list a directory, nor a save read a symlink, without moving its access time. */
	bool is_own_read = S_ISDIR(status->st_mode) || (S_ISLNK(status->st_mode) && read < use->saved_at);

	if (!is_own_read && hides_reads(status))
		return read;
	return changed >= use->restored_at ? changed : 0;
}

/* Tries it with a file that has no name. Where none can be made, the mount's options are believed. */
static bool reads_move_access_times(int directory)
{
	static const struct timespec long_ago[2] = { { .tv_sec = 1 }, { .tv_nsec = UTIME_OMIT } };
	int fd = os_open_unnamed(directory, ".", O_RDWR | O_CLOEXEC, 0600);
	struct stat status;
	char byte = 0;
	bool moves;

	if (fd >= 0 && io_write(fd, &byte, 1) && futimens(fd, long_ago) == 0 &&
	    io_read_at(fd, &byte, 1, 0) == 1)
		moves = fstat(fd, &status) == 0 && status.st_atim.tv_sec != long_ago[0].tv_sec;
	else
		moves = os_mount_keeps_access_times(directory);
	io_close(fd);

	/* A client of a network file system reads from its own cache, and need not tell the server. */
	return moves && os_is_local(directory);
}

static bool device_shows_reads(struct use_scan *scan, int directory, const struct stat *status)
{
	for (size_t i = 0; i < scan->devices.count; i++)
		if (scan->devices.items[i].number == status->st_dev)
			return scan->devices.items[i].shows_reads;

	struct device *device = array_add(&scan->devices);

	*device = (struct device){ status->st_dev, reads_move_access_times(directory) };
	return device->shows_reads;
}

/* A file that is not ours keeps its time, and goes on counting as used. */
static void set_access_time_back(int at, const char *leaf, const struct stat *status)
{
	bool is_dated_ahead = clock_before(status->st_ctim, status->st_mtim);
	const struct timespec times[2] = { is_dated_ahead ? status->st_ctim : status->st_mtim,
					   { .tv_nsec = UTIME_OMIT } };

	utimensat(at, leaf, times, AT_SYMLINK_NOFOLLOW);
}

static void note_use(struct use_scan *scan, const struct unit *unit, int64_t time)
{
	struct use_record *seen = &scan->seen;
	uint32_t id = use_id_of(unit->label, unit->label_length);

	/* The files of a unit mostly follow each other. */
	if (seen->count == 0 || seen->items[seen->count - 1].id != id)
		array_add(seen)->id = id;

	struct last_use *known = &seen->items[seen->count - 1].known;

	if (in_milliseconds(time) > known->time)
		known->time = in_milliseconds(time);
}

static void look_at(struct use_scan *scan, struct file_reader *reader, const struct node *node)
{
	struct unit unit;
	struct stat status;
	const char *leaf;

	unit_of(&scan->scope->units, node->entry.name, &unit);
	if (node->entry.kind == ENTRY_DIRECTORY && !unit.is_matched)
		return;

	int at = read_locate(reader, node, &leaf);

	if (at < 0 || fstatat(at, leaf, &status, AT_SYMLINK_NOFOLLOW) != 0)
		return;

	int64_t time = time_of_use(scan->use, &status);

	if (scan->is_for_restore) {
		note_use(scan, &unit, time < scan->now ? time : scan->now);
		if (scan->sets_times_back && !S_ISDIR(status.st_mode) && hides_reads(&status))
			set_access_time_back(at, leaf, &status);
	} else {
		bool is_used = time != 0 || !device_shows_reads(scan, at, &status);

		note_use(scan, &unit, is_used ? scan->now : 0);
	}
}

static bool look_at_all(struct use_scan *scan, const struct saved_paths *paths)
{
	struct file_reader reader = { .saved_paths = paths };
	struct error ignored;
	struct walk *walk = walk_new(paths);
	bool is_complete = false;
	struct node node;

	while (!is_complete && !cancel_raised(paths->cancel) && walk_next(walk, &node, &ignored)) {
		is_complete = !node.entry.name;
		if (!is_complete && !node.gone)
			look_at(scan, &reader, &node);
		read_free_node(&node);
	}
	read_close(&reader);
	walk_free(walk);
	return is_complete;
}

/* Brings the record up to date with the tree. False if the walk could not be completed. */
static bool scan_tree(struct use_scan *scan)
{
	const struct job *job = scan->use->job;
	const struct scope *scope = scan->scope;
	struct saved_paths paths = { .excludes = &scope->excludes,
				     .own = &scope->own,
				     .no_follow = job->cache->no_follow,
				     .skip_unreadable = true,
				     .cancel = job->agent->cancel };
	struct error ignored;
	bool is_complete = saved_paths_find(&paths, &scope->places, &job->cache->paths, &ignored) &&
			   look_at_all(scan, &paths);

	if (is_complete)
		use_record_observe(&scan->use->record, &scan->seen, in_milliseconds(scan->now));
	saved_paths_free(&paths);
	free(scan->seen.items);
	free(scan->devices.items);
	return is_complete;
}

/* A restore */

static bool keeps_record(const struct job *job)
{
	return use_is_recorded(job->cache) && !job->cache->is_one_unit && job->cache->paths.count > 0 &&
	       !job->agent->read_only;
}

struct use *use_before_restore(const struct job *job)
{
	CLEANUP(scope_free) struct scope scope = { 0 };
	struct error ignored;

	if (!keeps_record(job) || !scope_find(&scope, job->agent, job->cache, STDIN_FILENO, &ignored))
		return NULL;

	struct use *use = load(job, &scope.places);
	char command[2 * DIGEST_SIZE + 1];

	digest_command(job->agent, command);

	bool is_new_job =
		!is_same_job(use) || (!job->agent->run_id && strings_have(&use->job_commands, command));

	/*
	 * To set an access time moves the ctime, so that an incremental save must read the file again. A
	 * later step is spared that: what the job has used once stays used.
	 */
	struct use_scan scan = { use, &scope, clock_wall(), .is_for_restore = true,
				 .sets_times_back = is_new_job };

	if (!scan_tree(&scan)) {
		free_use(use);
		return NULL;
	}
	if (is_new_job || (!job->agent->run_id && use->record.count == 0))
		begin_job(use);
	strings_add_once(&use->job_commands, command);
	return use;
}

/*
 * A file time that is later than those of all that has been done, and no later than those of what follows.
 * The kernel's clock for files moves in ticks and lags behind the wall clock, so a file in memory is asked.
 */
static int64_t next_file_time(void)
{
	int fd = memfd_create("cachepipe", MFD_CLOEXEC);
	struct stat first, latest;
	bool ok = fd >= 0 && fstat(fd, &first) == 0, has_moved = false;

	for (int waited = 0; ok && !has_moved && waited < LONGEST_TICK_IN_MILLISECONDS; waited++) {
		if (waited > 0)
			nanosleep(&(struct timespec){ .tv_nsec = MILLISECOND }, NULL);
		ok = io_write(fd, "", 1) && fstat(fd, &latest) == 0;
		has_moved = ok && clock_before(first.st_ctim, latest.st_ctim);
	}
	io_close(fd);

	/* A moment that is too early only makes more files count as used. */
	return has_moved ? stamp_of(&latest).ctime : stamp_clock();
}

void use_after_restore(struct use *use, const struct buffer *attachment)
{
	if (!use)
		return;
	merge_stored(use, &(struct wire_in){ .at = attachment->data, .left = attachment->size });
	use->restored_at = next_file_time();
	keep_and_free(use);
}

/* A save */

/* Whether the save would trim units of the stored cache, though it seems to add none to it. */
static bool would_only_trim(const struct use *use)
{
	bool trims_stored = false;

	for (size_t i = 0; i < use->record.count; i++) {
		const struct use_row *row = &use->record.items[i];
		bool is_stored = row->stored.time > 0, is_trimmed = use_row_is_trimmed(row, &use->rules);

		if (!is_stored && !is_trimmed)
			return false;
		trims_stored |= is_stored && is_trimmed;
	}
	return trims_stored;
}

struct use *use_before_save(const struct job *job, const struct scope *scope, bool may_be_unchanged,
			    bool is_partial)
{
	if (!keeps_record(job))
		return NULL;

	struct use *use = load(job, &scope->places);

	if (!is_same_job(use))
		begin_job(use);

	struct use_scan scan = { use, scope, clock_wall(), .is_for_restore = false };
	bool counts = !is_partial && !use->job_is_counted;

	if (!scan_tree(&scan)) {
		free_use(use);
		return NULL;
	}
	use->rules = (struct use_rules){
		.now = in_milliseconds(scan.now),
		.keep_time = in_milliseconds(job->cache->keep_unused_time),
		.keep_saves = job->cache->keep_unused_saves,
		.counts_before = counts ? in_milliseconds(use->job_began) : 0,
		.spares_stored = is_partial,
	};
	use->is_sparing = may_be_unchanged && !use_is_due(use) && would_only_trim(use);
	use->rules.spares_stored |= use->is_sparing;
	return use;
}

bool use_is_due(const struct use *use)
{
	for (size_t i = 0; use && i < use->record.count; i++)
		if (use_row_is_due(&use->record.items[i], &use->rules))
			return true;
	return false;
}

bool use_is_sparing(const struct use *use)
{
	return use && use->is_sparing;
}

void use_stop_sparing(struct use *use)
{
	use->is_sparing = use->rules.spares_stored = false;
}

size_t use_count_trimmed(const struct use *use)
{
	size_t count = 0;

	for (size_t i = 0; use && i < use->record.count; i++)
		count += use_row_is_trimmed(&use->record.items[i], &use->rules);
	return count;
}

bool use_trims(const struct use *use, const struct unit *unit, bool is_directory)
{
	if (!use || (is_directory && !unit->is_matched))
		return false;

	const struct use_row *row = use_record_find(&use->record, use_id_of(unit->label, unit->label_length));

	return row && use_row_is_trimmed(row, &use->rules);
}

static struct use_record record_after_save(const struct use *use)
{
	struct use_record after = { 0 };

	for (size_t i = 0; i < use->record.count; i++)
		*array_add(&after) = use_row_after_save(&use->record.items[i], &use->rules);
	return after;
}

bool use_attach(const struct use *use, struct writer *writer, struct error *error)
{
	if (!use)
		return true;

	CLEANUP(buffer_free) struct buffer bytes = { 0 };
	struct wire_out out = { .buffer = &bytes };
	struct use_record after = record_after_save(use);

	use_record_encode(&after, USE_STORED, use->rules.now, &out);
	free(after.items);
	return out.failed ? fail_memory(error)
			  : writer_attach(writer, USE_TAG, bytes.data, bytes.size, error);
}

void use_after_save(struct use *use, bool was_saved)
{
	if (!use)
		return;
	if (was_saved) {
		struct use_record after = record_after_save(use);

		free(use->record.items);
		use->record = after;
		use->job_is_counted |= use->rules.counts_before > 0;
	}
	use->saved_at = next_file_time();
	keep_and_free(use);
}
