/*
 * A store in a directory. An archive is written to a file without a name and linked into place when it is
 * whole, so that even SIGKILL leaves nothing. There is no fsync: a cache that a power cut damages fails its
 * checks, and is made again.
 */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/base/io.h"
#include "cachepipe/base/number.h"
#include "cachepipe/http/url.h"
#include "store/driver.h"

/* Where a file must have a name before it is whole: ".START.cachepipe-RANDOM", from the start of its own. */
#define TEMPORARY_MARK ".cachepipe-"
#define TEMPORARY_RANDOM 12
#define TEMPORARY_START 200

/* The store's name is its path, so an operation's source is the object's. */
static const char *path_of(const struct call *call)
{
	return call->operation->source;
}

static enum store_result missing_or_failed(struct call *call, const char *action)
{
	if (errno == ENOENT)
		return STORE_MISSING;
	error_set_errno(call->error, "cannot %s %s", action, path_of(call));
	return STORE_FAILED;
}

static int64_t modified(const struct stat *status)
{
	const int64_t last = INT64_MAX / SECOND - 1;
	int64_t seconds = status->st_mtim.tv_sec;

	return (seconds < 0 ? 0 : seconds > last ? last : seconds) * SECOND + status->st_mtim.tv_nsec;
}

static enum store_result accept_file(struct call *call, const struct stat *status)
{
	if (S_ISREG(status->st_mode))
		return STORE_OK;
	error_set(call->error, ERROR_FAILED, "cannot use %s: it is not a regular file", path_of(call));
	return STORE_FAILED;
}

static enum store_result reported(struct call *call, struct span *span, enum store_result result)
{
	monitor_finish(span, result == STORE_FAILED ? call->error->message : "ok");
	return result;
}

/* Takes the size again, from the very file that is read. */
static enum store_result read_tail(struct call *call, struct store_object *object)
{
	struct buffer *tail = call->tail;
	struct stat status;
	ssize_t got = -1;
	int fd = open(path_of(call), O_RDONLY | O_NONBLOCK | O_CLOEXEC);

	if (fd >= 0 && fstat(fd, &status) == 0 && buffer_reserve(tail, call->tail_size)) {
		size_t size = least(call->tail_size, (uint64_t)status.st_size);

		object->size = (uint64_t)status.st_size;
		got = io_read_at(fd, tail->data + tail->size, size, object->size - size);
	}

	enum store_result result = got < 0 ? missing_or_failed(call, "read") : STORE_OK;

	tail->size += got < 0 ? 0 : (size_t)got;
	io_close(fd);
	return result;
}

static enum store_result stat_object(struct call *call, struct store_object *object)
{
	struct span span;
	struct stat status;

	call_start_request(call, &span, "stat", SPAN_METADATA, 0, 0);
	if (stat(path_of(call), &status) != 0)
		return reported(call, &span, missing_or_failed(call, "look for"));
	object->size = (uint64_t)status.st_size;
	object->modified = modified(&status);

	enum store_result result = accept_file(call, &status);

	return reported(call, &span, result == STORE_OK && call->tail ? read_tail(call, object) : result);
}

/* Takes the directories of a long key away with it, unless another key needs them. */
static void remove_empty_parents(const struct call *call)
{
	size_t root = strlen(path_of(call)) - strlen(call->operation->name.text);
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s", path_of(call));
	for (char *slash; (slash = strrchr(path, '/')) && (size_t)(slash - path) > root;) {
		*slash = '\0';
		if (rmdir(path) != 0)
			return;
	}
}

static enum store_result remove_object(struct call *call)
{
	struct span span;

	call_start_request(call, &span, "unlink", SPAN_METADATA, 0, 0);
	if (unlink(path_of(call)) != 0)
		return reported(call, &span, missing_or_failed(call, "remove"));
	remove_empty_parents(call);
	return reported(call, &span, STORE_OK);
}

static bool read_entries(DIR *stream, struct reply_page *page)
{
	for (;;) {
		struct stat status;

		errno = 0;

		struct dirent *entry = readdir(stream);

		if (!entry)
			return errno == 0;

		/* What has just been removed, or is a link to nowhere, is no object. */
		if (fstatat(dirfd(stream), entry->d_name, &status, 0) != 0) {
			if (errno == ENOENT || errno == ESTALE || errno == ELOOP || errno == ENOTDIR)
				continue;
			return false;
		}

		struct reply_item item = { .name = entry->d_name,
					   .directory = S_ISDIR(status.st_mode),
					   .size = (uint64_t)status.st_size,
					   .modified = modified(&status) };

		if ((item.directory || S_ISREG(status.st_mode)) && !reply_page_add(page, &item))
			return false;
	}
}

static enum store_result list_objects(struct call *call, const char *directory, const char *prefix,
				      const char *token, struct reply_page *page)
{
	struct span span;

	(void)prefix, (void)token;
	call_start_request(call, &span, "readdir", SPAN_METADATA, 0, 0);

	char *path = text_printf("%s/%s", path_of(call), directory);
	DIR *stream = path ? opendir(path) : NULL;
	bool ok = (stream ? read_entries(stream, page) : errno == ENOENT) ||
		  fail_errno(call->error, "cannot list %s", path_of(call));

	if (stream)
		closedir(stream);
	free(path);
	return reported(call, &span, ok ? STORE_OK : STORE_FAILED);
}

static bool is_temporary(const char *name, const char *key_prefix)
{
	const size_t tail = strlen(TEMPORARY_MARK) + TEMPORARY_RANDOM;
	size_t length = strlen(name);
	struct object_name prefixes[2];

	if (name[0] != '.' || length <= tail || !text_starts_with(name + length - tail, TEMPORARY_MARK))
		return false;
	for (size_t i = naming_prefixes(key_prefix, prefixes); i-- > 0;)
		if (strncmp(name + 1, prefixes[i].text, strnlen(prefixes[i].text, TEMPORARY_START)) == 0)
			return true;
	return false;
}

static bool sweep_temporaries(struct call *call, const struct sweep *sweep)
{
	struct reply_page page = { 0 };
	bool ok = list_objects(call, "", "", NULL, &page) == STORE_OK;

	for (size_t i = 0; ok && i < page.count; i++) {
		const struct reply_item *item = &page.items[i];

		if (item->directory || item->modified >= sweep->before ||
		    !is_temporary(item->name, sweep->prefix))
			continue;

		char *path = text_printf("%s/%s", path_of(call), item->name);

		if (!path || !strings_addf(sweep->swept, "temporary file %s", item->name))
			ok = fail_memory(call->error);
		else if (!sweep->dry_run && unlink(path) != 0 && errno != ENOENT)
			ok = fail_errno(call->error, "cannot remove %s", path);
		free(path);
	}
	reply_page_free(&page);
	return ok;
}

static enum store_result open_object(struct call *call, struct local_file *file)
{
	struct stat status;

	/* Without O_NONBLOCK, a FIFO under the key's name would hang. */
	file->fd = open(path_of(call), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	if (file->fd < 0 || fstat(file->fd, &status) != 0)
		return missing_or_failed(call, "read");
	file->size = (uint64_t)status.st_size;
	(void)posix_fadvise(file->fd, 0, 0, POSIX_FADV_SEQUENTIAL);
	return accept_file(call, &status);
}

static bool read_object(struct call *call, struct local_file *file, uint64_t offset, void *data, size_t size,
			size_t *got)
{
	ssize_t count = io_read_at(file->fd, data, size, offset);

	/* On NFS an open file is lost when another machine replaces or removes it. */
	if (count < 0 && errno == ESTALE)
		return fail(call->error, ERROR_CHANGED,
			    "cannot read %s: it was replaced or removed meanwhile", path_of(call));
	if (count < 0)
		return fail_errno(call->error, "cannot read %s", path_of(call));
	*got = (size_t)count;
	return *got == size || offset + *got >= file->size ||
	       fail(call->error, ERROR_CHANGED, "cannot read %s: it shrank while it was read", path_of(call));
}

/* Makes every directory that `path` lies in. */
static bool make_parents(const char *path)
{
	char *copy = strdup(path);
	bool ok = copy != NULL;

	for (char *slash = copy; ok && (slash = strchr(slash + 1, '/'));) {
		*slash = '\0';
		ok = access(copy, F_OK) == 0 || mkdir(copy, 0777) == 0 || errno == EEXIST;
		*slash = '/';
	}
	free(copy);
	return ok;
}

/* The length of the start of the object's path that is the store's directory, with its slash. */
static int directory_length(const struct call *call)
{
	const char *path = path_of(call), *name = call->operation->name.text;
	const char *slash = strrchr(path, '/');

	return (int)(*name ? strlen(path) - strlen(name) : slash ? (size_t)(slash + 1 - path) : 0);
}

static char *temporary_path(const struct call *call)
{
	int length = directory_length(call);
	char random[TEMPORARY_RANDOM + 1];

	io_random_name(random, TEMPORARY_RANDOM);
	return text_printf("%.*s.%.*s" TEMPORARY_MARK "%s", length, path_of(call), TEMPORARY_START,
			   path_of(call) + length, random);
}

static bool create_in(const struct call *call, const char *directory, struct local_file *file)
{
	/* A file without a name can be given one only through /proc. */
	if (access("/proc/self/fd", X_OK) == 0) {
		file->fd = open(directory, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
		if (file->fd >= 0 || (errno != EOPNOTSUPP && errno != EISDIR && errno != EINVAL))
			return file->fd >= 0;
	}

	char *path = temporary_path(call);

	file->fd = path ? open(path, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666) : -1;
	if (file->fd >= 0)
		file->temporary = path;
	else
		free(path);
	return file->fd >= 0;
}

static bool fail_to_write(struct call *call)
{
	return fail_errno(call->error, "cannot write to the store %s", call->operation->store->name);
}

static bool create_object(struct call *call, struct local_file *file)
{
	char *directory = text_printf("%.*s.", directory_length(call), path_of(call));
	bool ok = directory &&
		  (create_in(call, directory, file) ||
		   (errno == ENOENT && make_parents(directory) && create_in(call, directory, file)));

	if (!ok)
		fail_to_write(call);
	free(directory);
	return ok;
}

static bool write_object(struct call *call, struct local_file *file, const void *data, size_t size)
{
	return io_write(file->fd, data, size) || fail_to_write(call);
}

static bool link_unnamed(const struct local_file *file, const char *path)
{
	char self[32];

	snprintf(self, sizeof(self), "/proc/self/fd/%d", file->fd);
	return linkat(AT_FDCWD, self, AT_FDCWD, path, AT_SYMLINK_FOLLOW) == 0;
}

/* Fails with EEXIST if the name is taken. */
static bool place_new(const struct local_file *file, const char *path)
{
	if (!file->temporary)
		return link_unnamed(file, path);
	if (link(file->temporary, path) == 0)
		return true;
	if (errno != EPERM && errno != EOPNOTSUPP && errno != ENOSYS)
		return false;

	/* Without hard links two writers may both win, which still leaves one whole archive. */
	if (access(path, F_OK) != 0)
		return rename(file->temporary, path) == 0;
	errno = EEXIST;
	return false;
}

/* Only a rename replaces atomically, and that needs a name to start from. */
static bool replace(const struct call *call, struct local_file *file)
{
	if (!file->temporary) {
		char *path = temporary_path(call);

		if (!path || !link_unnamed(file, path)) {
			free(path);
			return false;
		}
		file->temporary = path;
	}
	return rename(file->temporary, path_of(call)) == 0;
}

static enum store_result publish_object(struct call *call, struct local_file *file, bool overwrite)
{
	bool ok = driver_flush(file) &&
		  (place_new(file, path_of(call)) ||
		   (errno == ENOENT && make_parents(path_of(call)) && place_new(file, path_of(call))));

	if (!ok && errno == EEXIST) {
		if (!overwrite)
			return STORE_EXISTS;
		ok = replace(call, file);
	}
	return ok || fail_to_write(call) ? STORE_OK : STORE_FAILED;
}

static void close_object(struct local_file *file)
{
	if (file->temporary)
		(void)unlink(file->temporary);
	free(file->temporary);
	io_close(file->fd);
}

static const struct local_driver local = {
	.open = open_object,
	.read = read_object,
	.create = create_object,
	.write = write_object,
	.publish = publish_object,
	.close = close_object,
};

static const struct driver driver = {
	.backend = "file",
	.stat = stat_object,
	.remove = remove_object,
	.list = list_objects,
	.sweep = sweep_temporaries,
	.local = &local,
};

static bool path_from_url(char *url, struct error *error)
{
	char *path = url + strlen("file://");

	if (strncasecmp(path, "localhost/", strlen("localhost/")) == 0)
		path += strlen("localhost");
	if (*path != '/')
		return fail(error, ERROR_USAGE,
			    "cannot use %s: a file URL needs an absolute path, as in file:///dir", url);
	memmove(url, path, strlen(path) + 1);
	return url_decode(url, false) ||
	       fail(error, ERROR_USAGE, "a file URL has a broken escape (write a percent sign as %%25)");
}

struct store *directory_new_store(const char *location, unsigned features, const struct store_config *config,
				  struct error *error)
{
	struct store *store =
		driver_new_store(&driver, sizeof(*store), strdup(location), features, config, error);

	if (!store)
		return NULL;

	bool ok = *location || fail(error, ERROR_USAGE, "the store's location is empty");

	if (ok && strncasecmp(location, "file://", strlen("file://")) == 0)
		ok = path_from_url(store->name, error);
	if (ok) {
		url_trim_slashes(store->name, 1);
		store->path = strdup(store->name);
		if (store->path || fail_memory(error))
			return store;
	}
	store_close(store);
	return NULL;
}
