#include "restore/local_cache.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/base/io.h"
#include "cachepipe/base/listing.h"
#include "cachepipe/base/number.h"
#include "cachepipe/base/os/files.h"
#include "cachepipe/base/small_file.h"
#include "cachepipe/fs/path/directory.h"
#include "cachepipe/fs/path/path.h"

/* A file is written as DIGEST.RANDOM.new, and renamed to DIGEST.frame. No other name is ever touched. */
#define DIGITS ((size_t)2 * DIGEST_SIZE)
#define RANDOM_LENGTH 10
#define SUFFIX ".frame"
#define TEMPORARY_SUFFIX ".new"

/* A temporary file of this age is a killed job's. */
#define ABANDONED_AFTER (3600 * SECOND)

/* A file takes whole blocks. */
#define BLOCK (4 * KIB)

#define REFETCH_MEMORY (4 * MIB)

struct local_cache {
	const struct agent *agent;
	int directory;
	int64_t opened; /* By the clock of the files' times. */

	pthread_mutex_t lock; /* Guards all below. */
	uint64_t room;        /* Bytes that have been freed, and not yet filled. */
	uint64_t expected;    /* What room was asked for, and has not been written. */
	bool has_warned;
};

struct file_name {
	char text[DIGITS + 1 + RANDOM_LENGTH + sizeof(SUFFIX)];
};

struct held_file {
	struct file_name name;
	uint64_t size;
	int64_t used;
};

struct held_files {
	struct held_file *items;
	size_t count, capacity;
	uint64_t size;
};

static uint64_t in_blocks(uint64_t size)
{
	return (size + BLOCK - 1) / BLOCK * BLOCK;
}

static int64_t nanoseconds(struct timespec time)
{
	return (int64_t)((uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec);
}

static struct file_name name_file(const uint8_t digest[DIGEST_SIZE], const char *suffix)
{
	struct file_name name;

	digest_hex(digest, DIGEST_SIZE, name.text);
	snprintf(name.text + DIGITS, sizeof(name.text) - DIGITS, "%s", suffix);
	return name;
}

static bool is_temporary(const char *name)
{
	return strlen(name) == DIGITS + 1 + RANDOM_LENGTH + strlen(TEMPORARY_SUFFIX) &&
	       strcmp(name + DIGITS + 1 + RANDOM_LENGTH, TEMPORARY_SUFFIX) == 0;
}

static bool is_ours(const char *name)
{
	return strspn(name, "0123456789abcdef") == DIGITS &&
	       (strcmp(name + DIGITS, SUFFIX) == 0 || is_temporary(name));
}

static void warn_once(struct local_cache *cache, const char *what, const char *why)
{
	pthread_mutex_lock(&cache->lock);

	bool is_first = !cache->has_warned;

	cache->has_warned = true;
	pthread_mutex_unlock(&cache->lock);
	if (is_first)
		warning(cache->agent->warnings, "%s the local cache %s: %s", what, cache->agent->local_cache,
			why);
}

static int make_and_open(const char *path)
{
	AUTO_FREE char *absolute = path_absolute(path);
	AUTO_FREE char *resolved = absolute ? path_resolve(absolute) : NULL;

	return resolved ? directory_make(AT_FDCWD, resolved) : -1;
}

struct local_cache *local_cache_open(const struct agent *agent)
{
	if (!agent->local_cache)
		return NULL;

	struct local_cache *cache = memory_new(1, sizeof(*cache));
	int directory = make_and_open(agent->local_cache);

	if (directory < 0) {
		warning(agent->warnings, "cannot use the local cache %s: %s", agent->local_cache,
			strerror(errno));
		io_close(directory);
		free(cache);
		return NULL;
	}
	*cache = (struct local_cache){
		.agent = agent,
		.directory = directory,
		.opened = nanoseconds(os_file_time_now()),
		.lock = PTHREAD_MUTEX_INITIALIZER,
	};
	return cache;
}

static bool note_file(const struct local_cache *cache, const char *name, struct held_files *files)
{
	struct stat status;

	if (fstatat(cache->directory, name, &status, AT_SYMLINK_NOFOLLOW) != 0 || S_ISDIR(status.st_mode))
		return true;

	struct held_file file = { .size = in_blocks((uint64_t)status.st_size),
				  .used = nanoseconds(status.st_mtim) };
	bool is_abandoned = is_temporary(name) && file.used < cache->opened - ABANDONED_AFTER;

	if (is_abandoned && unlinkat(cache->directory, name, 0) == 0)
		return true;
	if (!array_grow(files))
		return false;
	stpcpy(file.name.text, name);
	files->items[files->count++] = file;
	files->size += file.size;
	return true;
}

static bool list_files(const struct local_cache *cache, struct held_files *files)
{
	struct listing listing = { 0 };
	bool ok = listing_read(&listing, cache->directory);

	for (size_t i = 0; ok && i < listing.count; i++)
		ok = !is_ours(listing.items[i].name) || note_file(cache, listing.items[i].name, files);
	listing_free(&listing);
	return ok;
}

static int compare_by_use(const void *left, const void *right)
{
	const struct held_file *a = left, *b = right;

	return (a->used > b->used) - (a->used < b->used);
}

/*
 * Removes files that were last used before `spared_from`, oldest first, until the rest take at most `size`.
 * Returns what they do take. Jobs that do this at once choose the same files, so they need no lock.
 */
static uint64_t shrink(struct local_cache *cache, uint64_t size, int64_t spared_from)
{
	struct held_files files = { 0 };

	if (!list_files(cache, &files)) {
		warn_once(cache, "cannot list", strerror(errno));
		free(files.items);
		return UINT64_MAX;
	}
	if (files.count > 1)
		qsort(files.items, files.count, sizeof(*files.items), compare_by_use);
	for (size_t i = 0; i < files.count && files.size > size; i++) {
		const struct held_file *file = &files.items[i];
		bool is_spared = file->used >= spared_from && file->used <= clock_wall();

		if (!is_spared && (unlinkat(cache->directory, file->name.text, 0) == 0 || errno == ENOENT))
			files.size -= file->size;
	}
	free(files.items);
	return files.size;
}

void local_cache_close(struct local_cache *cache)
{
	if (!cache)
		return;

	/* Other jobs may have counted on the same room. */
	shrink(cache, cache->agent->local_cache_size, INT64_MAX);
	io_close(cache->directory);
	free(cache);
}

bool local_cache_has(struct local_cache *cache, const uint8_t digest[DIGEST_SIZE], uint64_t size)
{
	const struct file_name name = name_file(digest, SUFFIX);
	struct stat status;

	if (!cache || fstatat(cache->directory, name.text, &status, AT_SYMLINK_NOFOLLOW) != 0)
		return false;
	if (!S_ISREG(status.st_mode) || (uint64_t)status.st_size != size ||
	    faccessat(cache->directory, name.text, R_OK, 0) != 0)
		return false;

	/* If this is not allowed, the file only leaves sooner. */
	utimensat(cache->directory, name.text, NULL, AT_SYMLINK_NOFOLLOW);
	return true;
}

void local_cache_make_room(struct local_cache *cache, uint64_t size, uint64_t count)
{
	if (!cache || count == 0)
		return;

	uint64_t limit = cache->agent->local_cache_size;

	/* The other arm of a split may have asked for room too. */
	pthread_mutex_lock(&cache->lock);
	cache->expected += size + count * BLOCK;

	uint64_t expected = cache->expected;

	pthread_mutex_unlock(&cache->lock);

	uint64_t held = shrink(cache, limit - least(limit, expected), cache->opened);

	pthread_mutex_lock(&cache->lock);
	cache->room = limit - least(limit, held);
	pthread_mutex_unlock(&cache->lock);
}

bool local_cache_read(struct local_cache *cache, const uint8_t digest[DIGEST_SIZE], uint64_t size,
		      struct buffer *bytes)
{
	if (!cache || !buffer_renew(bytes, (size_t)size))
		return false;

	int fd = openat(cache->directory, name_file(digest, SUFFIX).text,
			O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	bool ok = fd >= 0 && io_read_at(fd, bytes->data, (size_t)size, 0) == (ssize_t)size;

	io_close(fd);
	bytes->size = ok ? (size_t)size : 0;
	return ok;
}

void local_cache_drop_damaged(struct local_cache *cache, const uint8_t digest[DIGEST_SIZE])
{
	const struct file_name name = name_file(digest, SUFFIX);
	struct stat status;

	warn_once(cache, "there is damage in", "a file fails its SHA-256, and is fetched again");
	if (fstatat(cache->directory, name.text, &status, AT_SYMLINK_NOFOLLOW) != 0 ||
	    unlinkat(cache->directory, name.text, 0) != 0)
		return;
	pthread_mutex_lock(&cache->lock);
	cache->room += in_blocks((uint64_t)status.st_size);
	pthread_mutex_unlock(&cache->lock);
}

static bool take_room(struct local_cache *cache, uint64_t size)
{
	pthread_mutex_lock(&cache->lock);

	bool fits = size <= cache->room;

	cache->room -= fits ? size : 0;
	cache->expected -= least(cache->expected, size);
	pthread_mutex_unlock(&cache->lock);
	return fits;
}

/* Whom the directory admits may read its files and mark them as used, whatever the umask. */
static void admit_like_directory(int fd, int directory)
{
	struct stat status;

	if (fstat(directory, &status) == 0)
		fchmod(fd, status.st_mode & 0666);
}

void local_cache_write(struct local_cache *cache, const uint8_t digest[DIGEST_SIZE],
		       const struct buffer *pieces, size_t count)
{
	char suffix[1 + RANDOM_LENGTH + sizeof(TEMPORARY_SUFFIX)] = ".";
	uint64_t size = 0;

	for (size_t i = 0; i < count; i++)
		size += pieces[i].size;
	if (!cache || !take_room(cache, in_blocks(size)))
		return;
	io_random_name(suffix + 1, RANDOM_LENGTH);
	stpcpy(suffix + 1 + RANDOM_LENGTH, TEMPORARY_SUFFIX);

	const struct file_name temporary = name_file(digest, suffix), name = name_file(digest, SUFFIX);
	const struct small_file file = { .directory = cache->directory,
					 .name = name.text,
					 .temporary = temporary.text,
					 .mode = 0600,
					 .set_access = admit_like_directory };

	if (small_file_replace(&file, pieces, count))
		return;

	/* The rename is refused where another user has just put the same bytes into a sticky directory. */
	int cause = errno;

	if (faccessat(cache->directory, name.text, F_OK, 0) != 0)
		warn_once(cache, "cannot write to", strerror(cause));
}

struct store_budget local_cache_refetch_budget(const struct store_budget *transfer)
{
	return (struct store_budget){ .memory = REFETCH_MEMORY, .connections = 1, .spill = transfer->spill };
}
