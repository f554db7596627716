/*
 * A registry's directory holds a lock, the file "caches" with a row for each cache, and a record of the
 * sources for each cache that has been restored. Files are replaced whole, so reading needs no lock.
 *
 * A row names the paths that its cache has to do with. So a cache can pass over the rows that lie apart
 * from its sources without looking at the disk, however many caches the checkout has.
 */
#include "sources/registry.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cachepipe/archive/wire.h"
#include "cachepipe/base/clock.h"
#include "cachepipe/base/io.h"
#include "cachepipe/base/memory.h"
#include "cachepipe/base/name.h"
#include "cachepipe/base/os/files.h"
#include "cachepipe/base/small_file.h"
#include "cachepipe/base/text/textfile.h"
#include "cachepipe/fs/path/path.h"
#include "cachepipe/sources/sources.h"

#define NAME_IN_GIT "cachepipe-sources"
#define NAME_BESIDE ".cachepipe-sources"
#define ROWS_FILE "caches"
#define GIT_LINK_PREFIX "gitdir: "
#define LOCK_POLL (10 * MILLISECOND)

/* A search upwards from a directory of sources. `place` is the best one so far. */
struct upward_search {
	struct registry_directory *place;
	uid_t owner; /* Of the sources. */
	bool is_in_git;
	bool is_over;
};

static void choose(struct registry_directory *place, const char *top, const char *directory, const char *name)
{
	free(place->top);
	free(place->path);
	place->top = text_copy(top);
	place->path = name_join(directory, name);
}

/* Whether `path` is a directory that may hold the registry. A stranger's, as in /tmp, may not. */
static bool is_fit(const struct upward_search *search, const char *path)
{
	struct stat status;

	return lstat(path, &status) == 0 && S_ISDIR(status.st_mode) &&
	       (status.st_uid == search->owner || status.st_uid == geteuid());
}

/* In a linked worktree or a submodule, .git is a file that names the directory. NULL for any other file. */
static char *follow_git_file(const char *top, const char *file)
{
	struct buffer text = { 0 };
	char *directory = NULL;

	if (textfile_read(file, NAME_LIMIT, &text) && text_starts_with(buffer_text(&text), GIT_LINK_PREFIX)) {
		const char *named = textfile_trim((char *)text.data + strlen(GIT_LINK_PREFIX));

		directory = *named == '/' ? text_copy(named) : name_join(top, named);
	}
	buffer_free(&text);
	return directory;
}

/* The search goes on past a .git that is a file, so that a submodule has its superproject's registry. */
static void look_in(struct upward_search *search, const char *top)
{
	AUTO_FREE char *git = name_join(top, ".git");
	AUTO_FREE char *linked = follow_git_file(top, git);
	AUTO_FREE char *beside = name_join(top, NAME_BESIDE);

	if (is_fit(search, git)) {
		search->is_over = true;
		choose(search->place, top, git, NAME_IN_GIT);
	} else if (linked && is_fit(search, linked)) {
		search->is_in_git = true;
		choose(search->place, top, linked, NAME_IN_GIT);
	} else if (!search->is_in_git && is_fit(search, beside)) {
		choose(search->place, top, top, NAME_BESIDE);
	}
}

/* Finds where the registry of a root belongs, and creates nothing. */
static bool locate(struct registry_directory *place, const struct source_scope *scope, const char *root,
		   struct error *error)
{
	const char *work = scope->common.places.work.resolved;
	const char *last_resort = path_within(root, work) ? work : root;
	struct upward_search search = { .place = place };
	struct stat status;

	*place = (struct registry_directory){ .lock = -1 };
	if (stat(root, &status) != 0)
		return fail_errno(error, "cannot examine %s", root);
	search.owner = status.st_uid;

	AUTO_FREE char *top = text_copy(root);

	choose(place, last_resort, last_resort, NAME_BESIDE);
	while (!search.is_over) {
		search.is_over = strcmp(top, "/") == 0;
		look_in(&search, top);
		path_to_parent(top);
	}
	return true;
}

static void close_directory(struct registry_directory *place)
{
	io_close(place->lock);
	free(place->top);
	free(place->path);
	buffer_free(&place->others);
	buffer_free(&place->own);
	*place = (struct registry_directory){ .lock = -1 };
}

/* Whoever may change the checkout may change the registry, even where root has made it. */
static void share_like_directory(int fd, int directory)
{
	struct stat parent, own;

	if (fstat(directory, &parent) != 0 || fstat(fd, &own) != 0)
		return;
	if (geteuid() == 0 && fchown(fd, parent.st_uid, parent.st_gid) != 0)
		return;
	fchmod(fd, parent.st_mode & (S_ISDIR(own.st_mode) ? 02777 : 0666));
}

/* Creates a file or a directory in `directory`, with its owner and mode; or -1 and `errno`. */
static int create_in(int directory, const char *name, bool is_directory)
{
	int fd = -1;
	if (!is_directory)
		fd = openat(directory, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
	else if (mkdirat(directory, name, 0777) == 0)
		fd = openat(directory, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (fd >= 0)
		share_like_directory(fd, directory);
	return fd;
}

static int open_directory(const struct registry_directory *place)
{
	return open(place->path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

static int make_directory(const struct registry_directory *place)
{
	const char *leaf = name_leaf(place->path);
	AUTO_FREE char *above = text_copy_part(place->path, (size_t)(leaf - place->path));
	int parent = open(above, OS_SEARCH_ONLY | O_DIRECTORY | O_CLOEXEC);
	int fd = parent < 0 ? -1 : create_in(parent, leaf, true);

	if (parent >= 0 && fd < 0 && errno == EEXIST)
		fd = open_directory(place);
	io_close(parent);
	return fd;
}

static int open_lock(const struct registry_directory *place)
{
	int directory = make_directory(place);
	int fd = directory < 0 ? -1 : create_in(directory, "lock", false);

	if (directory >= 0 && fd < 0 && errno == EEXIST)
		fd = openat(directory, "lock", O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	io_close(directory);
	return fd;
}

/* flock cannot be woken by a cancellation, so this polls. */
static bool await_lock(int fd, const char *path, struct cancel *cancel, struct error *error)
{
	while (flock(fd, LOCK_EX | LOCK_NB) != 0) {
		if (errno != EWOULDBLOCK && errno != EINTR)
			return fail_errno(error, "cannot lock %s", path);
		if (!cancel_sleep(cancel, LOCK_POLL))
			return cancel_check(cancel, error);
	}
	return true;
}

/* Creates the directory if need be, and waits for its lock. */
static bool lock_directory(struct registry_directory *place, struct cancel *cancel, struct error *error)
{
	int fd = open_lock(place);

	if (fd < 0)
		return fail_errno(error, "cannot write to %s", place->path);
	if (await_lock(fd, place->path, cancel, error)) {
		place->lock = fd;
		return true;
	}
	io_close(fd);
	return false;
}

/* False, with `errno` set, if the file cannot be read. */
static bool read_file(const struct registry_directory *place, const char *name, struct buffer *content)
{
	char *path = name_join(place->path, name);
	bool ok = textfile_read(path, SOURCES_LIMIT, content);
	int cause = errno;

	free(path);
	errno = cause;
	return ok;
}

static bool replace_in(int directory, const char *name, const struct buffer *content)
{
	const struct small_file file = {
		.directory = directory,
		.name = name,
		.temporary = "new", /* Only the holder of the lock writes. */
		.mode = 0666,
		.set_access = share_like_directory,
	};

	unlinkat(directory, file.temporary, 0);
	return small_file_replace(&file, content, 1);
}

static bool write_file(const struct registry_directory *place, const char *name, const struct buffer *content,
		       struct error *error)
{
	int directory = open_directory(place);
	bool ok = (directory >= 0 && replace_in(directory, name, content)) ||
		  fail_errno(error, "cannot write to %s", place->path);

	io_close(directory);
	return ok;
}

static void remove_file(const struct registry_directory *place, const char *name)
{
	int directory = open_directory(place);

	if (directory >= 0)
		unlinkat(directory, name, 0);
	io_close(directory);
}

enum {
	FLAG_OUTPUTS_OUTSIDE = 1 << 0,
	FLAG_PUT_BACK = 1 << 1,
	FLAG_EXPOSED = 1 << 2,
};

/* One cache's row. Its paths are absolute, or relative to the top of the checkout. */
struct row {
	const char *id;
	struct strings roots;
	struct strings outputs; /* Where its PATHs led when the row was written. */
	const char *directory;  /* The working directory, which the PATHs start from. */
	struct strings
		paths; /* As typed. A restore that was to take them from its archive, and missed, has none. */
	struct cache_facts facts;
};

/* What the rows come to, for the cache that reads them. */
struct tally {
	bool is_known;         /* This cache has a row. */
	bool has_any_put_back; /* Of the other caches that share its sources. */
};

static const char *shorten(const char *path, const char *top)
{
	const char *relative = path_within(path, top);

	return relative ? relative : path;
}

static char *lengthen(const char *path, const char *top)
{
	return *path == '/' ? text_copy(path) : name_join(top, path);
}

static void encode_identity(const struct source_scope *scope, const char *top, struct wire_out *out)
{
	wire_put_string(out, shorten(scope->common.places.work.resolved, top));
	wire_put_strings(out, &scope->paths);
}

static bool encode_row(const struct registry *registry, const struct outputs *outputs, const char *top,
		       struct buffer *bytes)
{
	const struct source_scope *scope = registry->scope;
	const struct cache_facts *own = &registry->own;
	struct wire_out out = { .buffer = bytes };
	struct strings roots = { 0 }, places = { 0 };

	for (size_t i = 0; i < scope->roots.count; i++)
		strings_add(&roots, shorten(scope->roots.items[i].path, top));
	for (size_t i = 0; i < outputs->paths.count; i++)
		strings_add(&places, shorten(outputs->paths.items[i], top));
	wire_put_string(&out, registry->id);
	wire_put_strings(&out, &roots);
	wire_put_strings(&out, &places);
	encode_identity(scope, top, &out);
	wire_put_u32(&out, (own->has_outputs_outside ? FLAG_OUTPUTS_OUTSIDE : 0U) |
				   (own->has_put_back ? FLAG_PUT_BACK : 0U) |
				   (own->is_exposed ? FLAG_EXPOSED : 0U));
	wire_put_u64(&out, (uint64_t)own->newest);
	wire_put_u64(&out, (uint64_t)own->watched_since);
	strings_free(&places);
	strings_free(&roots);
	return !out.failed;
}

/* Free the row whatever the result. */
static bool decode_row(struct wire_in *in, struct row *row)
{
	row->id = wire_get_string(in);
	wire_get_strings(in, &row->roots);
	wire_get_strings(in, &row->outputs);
	row->directory = wire_get_string(in);
	wire_get_strings(in, &row->paths);

	uint32_t flags = wire_get_u32(in);

	row->facts = (struct cache_facts){ .has_outputs_outside = flags & FLAG_OUTPUTS_OUTSIDE,
					   .has_put_back = flags & FLAG_PUT_BACK,
					   .is_exposed = flags & FLAG_EXPOSED };
	row->facts.newest = (int64_t)wire_get_u64(in);
	row->facts.watched_since = (int64_t)wire_get_u64(in);
	return !in->malformed && !in->out_of_memory;
}

static void free_row(struct row *row)
{
	strings_free(&row->roots);
	strings_free(&row->outputs);
	strings_free(&row->paths);
}

static bool name_cache(struct registry *registry, struct error *error)
{
	struct buffer identity = { 0 };
	struct wire_out out = { .buffer = &identity };
	uint8_t digest[DIGEST_SIZE];

	encode_identity(registry->scope, registry->directories.items[0].top, &out);

	bool ok = out.failed ? fail_memory(error) : digest_of(identity.data, identity.size, digest, error);

	if (ok)
		digest_hex(digest, sizeof(registry->id) / 2, registry->id);
	buffer_free(&identity);
	return ok;
}

static int compare_directories(const void *a, const void *b)
{
	return strcmp(((const struct registry_directory *)a)->path,
		      ((const struct registry_directory *)b)->path);
}

static bool has_directory(const struct registry *registry, const struct registry_directory *place)
{
	for (size_t i = 0; i < registry->directories.count; i++)
		if (compare_directories(&registry->directories.items[i], place) == 0)
			return true;
	return false;
}

/* The directories are sorted so that everyone locks them in one order. */
static bool locate_directories(struct registry *registry, struct error *error)
{
	const struct source_scope *scope = registry->scope;

	for (size_t i = 0; i < scope->roots.count; i++) {
		struct registry_directory place;

		if (!locate(&place, scope, scope->roots.items[i].path, error))
			return false;
		if (has_directory(registry, &place))
			close_directory(&place);
		else
			*array_add(&registry->directories) = place;
	}
	qsort(registry->directories.items, registry->directories.count, sizeof(struct registry_directory),
	      compare_directories);
	return true;
}

static bool any_overlaps(const struct source_scope *scope, const struct strings *paths, const char *top)
{
	for (size_t i = 0; i < paths->count; i++) {
		AUTO_FREE char *path = lengthen(paths->items[i], top);

		if (source_scope_overlaps(scope, path))
			return true;
	}
	return false;
}

static struct shared_root *find_or_add_shared_root(struct registry *registry, const char *path)
{
	for (size_t i = 0; i < registry->shared.count; i++)
		if (strcmp(registry->shared.items[i].path, path) == 0)
			return &registry->shared.items[i];

	struct shared_root *root = array_add(&registry->shared);

	root->path = text_copy(path);
	return root;
}

static void note_shared_roots(struct registry *registry, const struct row *row, const char *top, bool holds,
			      struct tally *tally)
{
	for (size_t i = 0; i < row->roots.count; i++) {
		AUTO_FREE char *path = lengthen(row->roots.items[i], top);

		if (!source_scope_overlaps(registry->scope, path))
			continue;

		struct shared_root *root = find_or_add_shared_root(registry, path);

		root->is_held |= holds;
		if (row->facts.watched_since > root->watched_since)
			root->watched_since = row->facts.watched_since;
		tally->has_any_put_back |= row->facts.has_put_back;
		if (holds && row->paths.count > 0)
			snprintf(registry->holder, sizeof(registry->holder), "%s", row->paths.items[0]);
	}
}

static bool note_other_cache(struct registry *registry, const struct row *row, const char *top,
			     struct tally *tally, struct error *error)
{
	struct source_scope *scope = registry->scope;

	if (!any_overlaps(scope, &row->roots, top) && !any_overlaps(scope, &row->outputs, top))
		return true;

	AUTO_FREE char *directory = lengthen(row->directory, top);
	CLEANUP(places_free) struct places places = { 0 };
	CLEANUP(outputs_free) struct outputs outputs = { 0 };

	if (!places_find(&places, directory, error))
		return false;

	/* PATHs that cannot be looked at may hold anything. */
	if (!outputs_find(&outputs, &places, &row->paths, top, scope->job->agent->cancel, error))
		outputs.exist = true;
	strings_add_all(&scope->left_out, &outputs.paths);
	note_shared_roots(registry, row, top, outputs.exist || row->facts.has_outputs_outside, tally);
	return true;
}

/* Takes the next row from `in`. Sets `is_unreadable` if the row is malformed. */
static bool read_row(struct registry *registry, struct registry_directory *place, struct wire_in *in,
		     struct tally *tally, struct error *error)
{
	const uint8_t *start = in->at;
	struct row row = { 0 };
	bool ok = true;

	if (!decode_row(in, &row)) {
		place->is_unreadable = true;
	} else if (strcmp(row.id, registry->id) == 0) {
		tally->is_known = true;
		registry->own = row.facts;
		ok = buffer_append(&place->own, start, (size_t)(in->at - start)) || fail_memory(error);
	} else if (buffer_append(&place->others, start, (size_t)(in->at - start))) {
		ok = note_other_cache(registry, &row, place->top, tally, error);
	} else {
		ok = fail_memory(error);
	}
	free_row(&row);
	return ok;
}

static bool read_rows(struct registry *registry, struct registry_directory *place, struct tally *tally,
		      struct error *error)
{
	struct buffer bytes = { 0 };
	bool ok = true;

	place->is_unreadable = !read_file(place, ROWS_FILE, &bytes) && errno != ENOENT;

	struct wire_in in = { .at = bytes.data, .left = bytes.size };

	while (ok && in.left > 0 && !place->is_unreadable)
		ok = read_row(registry, place, &in, tally, error);
	if (place->is_unreadable) {
		tally->has_any_put_back = true;
		error_set(&registry->failure, ERROR_FAILED, "cannot read %s/" ROWS_FILE " (remove it)",
			  place->path);
	}
	buffer_free(&bytes);
	return ok;
}

/* Free the outputs whatever the result. */
static bool find_own_outputs(struct registry *registry, struct outputs *outputs, struct error *error)
{
	const struct source_scope *scope = registry->scope;
	bool ok = outputs_find(outputs, &scope->common.places, &scope->paths,
			       registry->directories.items[0].top, scope->job->agent->cancel, error);

	registry->has_outputs = outputs->exist;
	registry->own.has_outputs_outside = outputs->exist_outside_top;
	return ok;
}

bool registry_open(struct registry *registry, struct source_scope *scope, bool to_write, struct error *error)
{
	struct cancel *cancel = scope->job->agent->cancel;
	struct outputs outputs = { 0 };
	struct tally tally = { 0 };

	*registry = (struct registry){ .scope = scope };
	if (!locate_directories(registry, error) || !name_cache(registry, error))
		return false;
	for (size_t i = 0; i < registry->directories.count; i++) {
		struct registry_directory *place = &registry->directories.items[i];

		if (to_write)
			lock_directory(place, cancel, &registry->failure);
		if (!cancel_check(cancel, error) || !read_rows(registry, place, &tally, error))
			return false;
	}

	bool ok = find_own_outputs(registry, &outputs, error);

	if (!tally.is_known)
		registry->own.is_exposed = tally.has_any_put_back;
	registry->own.is_exposed &= registry->has_outputs;
	outputs_free(&outputs);
	return ok;
}

void registry_close(struct registry *registry)
{
	for (size_t i = 0; i < registry->directories.count; i++)
		close_directory(&registry->directories.items[i]);
	free(registry->directories.items);
	for (size_t i = 0; i < registry->shared.count; i++)
		free(registry->shared.items[i].path);
	free(registry->shared.items);
}

bool registry_is_held(const struct registry *registry, const char *path)
{
	for (size_t i = 0; i < registry->shared.count; i++)
		if (registry->shared.items[i].is_held && path_within(path, registry->shared.items[i].path))
			return true;
	return false;
}

int64_t registry_watched_since(const struct registry *registry, const char *path)
{
	int64_t latest = registry->own.watched_since;

	for (size_t i = 0; i < registry->shared.count; i++) {
		const struct shared_root *root = &registry->shared.items[i];

		if (root->watched_since > latest && path_within(path, root->path))
			latest = root->watched_since;
	}
	return latest;
}

/* The present, by the clock that dates the checkout's files, which may be a server's. */
static int64_t checkout_clock(const struct registry *registry)
{
	int lock = registry->directories.items[0].lock;
	struct stat status;

	/*
	 * Since Linux 6.13 a file gets a finer time, later than any other, if its old one has been asked for.
	 */
	if (lock < 0 || fstat(lock, &status) != 0 || futimens(lock, NULL) != 0 || fstat(lock, &status) != 0)
		return clock_wall();
	return stamp_of(&status).ctime;
}

void registry_watch(struct registry *registry, bool hit)
{
	int64_t since = checkout_clock(registry);

	if (!hit && registry->own.watched_since > 0)
		return;
	for (size_t i = 0; !hit && i < registry->shared.count; i++) {
		int64_t earlier = registry->shared.items[i].watched_since;

		if (earlier > 0 && earlier < since)
			since = earlier;
	}
	registry->own.watched_since = since;
}

struct file_name {
	char text[32];
};

static struct file_name record_file(const struct registry *registry)
{
	struct file_name name;

	snprintf(name.text, sizeof(name.text), "%s.record", registry->id);
	return name;
}

/* Replaces the file of rows, unless this cache's row is in there already. False if out of memory. */
static bool write_row(struct registry *registry, struct registry_directory *place, const struct buffer *row)
{
	struct buffer rows = { 0 };

	if (place->own.size == row->size && memcmp(place->own.data, row->data, row->size) == 0)
		return true;
	place->own.size = 0;

	bool ok = buffer_append(&rows, buffer_text(&place->others), place->others.size) &&
		  buffer_append(&rows, row->data, row->size);

	if (ok && write_file(place, ROWS_FILE, &rows, &registry->failure))
		ok = buffer_append(&place->own, row->data, row->size);
	buffer_free(&rows);
	return ok;
}

bool registry_write(struct registry *registry, struct error *error)
{
	struct outputs outputs = { 0 };
	bool ok = find_own_outputs(registry, &outputs, error);

	for (size_t i = 0; ok && i < registry->directories.count; i++) {
		struct registry_directory *place = &registry->directories.items[i];
		struct buffer row = { 0 };

		if (place->lock < 0 || place->is_unreadable)
			continue;
		if (!encode_row(registry, &outputs, place->top, &row) || !write_row(registry, place, &row))
			ok = fail_memory(error);
		if (!registry->has_outputs)
			remove_file(place, record_file(registry).text);
		buffer_free(&row);
	}
	outputs_free(&outputs);
	return ok;
}

void registry_keep_record(struct registry *registry, const struct buffer *record)
{
	const struct registry_directory *place = &registry->directories.items[0];

	if (place->lock >= 0)
		write_file(place, record_file(registry).text, record, &registry->failure);
}

bool registry_read_record(const struct registry *registry, struct buffer *record)
{
	return read_file(&registry->directories.items[0], record_file(registry).text, record);
}
