/*
 * A store in a directory. An archive is written to a file without a name, and linked into place when it is
 * whole and on the disk. So neither SIGKILL nor a power cut leaves a part of one.
 */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/base/io.h"
#include "cachepipe/base/listing.h"
#include "cachepipe/base/memory.h"
#include "cachepipe/base/number.h"
#include "cachepipe/base/os/files.h"
#include "cachepipe/http/url.h"
#include "store/registry.h"

/* Where a file must have a name before it is whole: ".START.cachepipe-RANDOM", from the start of its own. */
#define TEMPORARY_MARK ".cachepipe-"
#define TEMPORARY_RANDOM 12
#define TEMPORARY_START 200

/* The disk is set to work on so much at a time, so that little is left to wait for at the end. */
#define WRITE_BACK_STEP (8 * MIB)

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

static struct store_version version_of(const struct stat *status)
{
	struct store_version version = { .size = (uint64_t)status->st_size, .modified = modified(status) };

	snprintf(version.tag, sizeof(version.tag), "%ju-%" PRId64, (uintmax_t)status->st_ino,
		 version.modified);
	return version;
}

static enum store_result open_object(struct call *call, struct local_file *file)
{
	struct stat status;

	/* Without O_NONBLOCK, a FIFO under the key's name would hang. */
	file->fd = open(path_of(call), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	if (file->fd < 0 || fstat(file->fd, &status) != 0)
		return missing_or_failed(call, "read");
	file->version = version_of(&status);
	(void)posix_fadvise(file->fd, 0, 0, POSIX_FADV_SEQUENTIAL);
	return accept_file(call, &status);
}

static enum store_result read_tail(struct call *call, const struct local_file *file, struct look *look)
{
	struct buffer *tail = look->tail;
	size_t size = least(look->tail_size, file->version.size);

	look->version = file->version;
	if (size == 0)
		return STORE_OK;

	ssize_t got = buffer_reserve(tail, size)
			      ? io_read_at(file->fd, tail->data + tail->size, size, file->version.size - size)
			      : -1;

	if (got < 0)
		return missing_or_failed(call, "read");
	tail->size += (size_t)got;
	return STORE_OK;
}

static enum store_result look_at(struct call *call, struct look *look)
{
	struct local_file file;
	struct stat status;

	if (stat(path_of(call), &status) != 0)
		return missing_or_failed(call, "look for");
	look->version = version_of(&status);
	if (look->tail_size == 0 || !S_ISREG(status.st_mode))
		return accept_file(call, &status);

	enum store_result result = open_object(call, &file);

	/* Another user's archive is there, though it may not be read. */
	if (result == STORE_FAILED && errno == EACCES)
		return STORE_OK;
	if (result == STORE_OK)
		result = read_tail(call, &file, look);
	io_close(file.fd);
	return result;
}

static enum store_result stat_object(struct call *call, struct look *look)
{
	struct span span;

	call_start_request(call, &span, "stat", SPAN_METADATA, 0, 0);
	return reported(call, &span, look_at(call, look));
}

/* The length of the start of the object's path that is the store's directory, with its slash. */
static int directory_length(const struct call *call)
{
	const struct operation *operation = call->operation;
	const char *path = path_of(call), *slash = strrchr(path, '/');

	if (*operation->name)
		return (int)((size_t)(operation->name - path) + strlen(operation->store->directory));
	return slash ? (int)(slash + 1 - path) : 0;
}

static char *temporary_path(const struct call *call)
{
	int length = directory_length(call);
	char random[TEMPORARY_RANDOM + 1];

	io_random_name(random, TEMPORARY_RANDOM);
	return text_printf("%.*s.%.*s" TEMPORARY_MARK "%s", length, path_of(call), TEMPORARY_START,
			   path_of(call) + length, random);
}

/* Takes the directories of a long key away with it, unless another key needs them. */
static void remove_empty_parents(const struct call *call)
{
	size_t root = (size_t)directory_length(call);
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s", path_of(call));
	for (char *slash; (slash = strrchr(path, '/')) && (size_t)(slash - path) > root;) {
		*slash = '\0';
		if (rmdir(path) != 0)
			return;
	}
}

/* Only a file that has been moved aside is sure to be the one that was examined. Any other is put back. */
static enum store_result remove_version(struct call *call, const char *aside,
					const struct store_version *only)
{
	struct stat status;

	if (rename(path_of(call), aside) != 0)
		return missing_or_failed(call, "remove");

	struct store_version found = stat(aside, &status) == 0 ? version_of(&status) : *only;
	bool is_other = !driver_same_version(only, &found);

	if (is_other && link(aside, path_of(call)) != 0 && errno != EEXIST)
		return rename(aside, path_of(call)) == 0 ? STORE_EXISTS : missing_or_failed(call, "put back");
	if (unlink(aside) != 0 && errno != ENOENT)
		return missing_or_failed(call, "remove");
	return is_other ? STORE_EXISTS : STORE_OK;
}

static enum store_result remove_object(struct call *call, const struct store_version *only)
{
	char *aside = only ? temporary_path(call) : NULL;
	enum store_result result;
	struct span span;

	call_start_request(call, &span, "unlink", SPAN_METADATA, 0, 0);
	if (aside)
		result = remove_version(call, aside, only);
	else
		result = unlink(path_of(call)) == 0 ? STORE_OK : missing_or_failed(call, "remove");
	if (result == STORE_OK)
		remove_empty_parents(call);
	free(aside);
	return reported(call, &span, result);
}

static bool is_link(int directory, const char *name)
{
	struct stat status;

	return fstatat(directory, name, &status, AT_SYMLINK_NOFOLLOW) != 0 || S_ISLNK(status.st_mode);
}

static bool add_entry(int directory, const char *name, struct page *page)
{
	struct stat status;

	/* What has just been removed, or is a link to nowhere, is no object. */
	if (fstatat(directory, name, &status, 0) != 0)
		return errno == ENOENT || errno == ESTALE || errno == ELOOP || errno == ENOTDIR;

	struct page_item item = { .name = (char *)name,
				  .directory = S_ISDIR(status.st_mode),
				  .is_link = S_ISDIR(status.st_mode) && is_link(directory, name),
				  .size = (uint64_t)status.st_size,
				  .modified = modified(&status) };

	return !(item.directory || S_ISREG(status.st_mode)) || page_add(page, &item);
}

static bool read_entries(int directory, struct page *page)
{
	struct listing listing = { 0 };
	bool ok = listing_read(&listing, directory);

	for (size_t i = 0; ok && i < listing.count; i++)
		ok = add_entry(directory, listing.items[i].name, page);
	listing_free(&listing);
	return ok;
}

static enum store_result list_objects(struct call *call, const struct page_request *request,
				      struct page *page)
{
	struct span span;

	call_start_request(call, &span, "readdir", SPAN_METADATA, 0, 0);

	char *path = naming_join(call->operation->backend->name, request->directory);
	int directory = open(path, OS_SEARCH_ONLY | O_DIRECTORY | O_CLOEXEC);
	bool ok = (directory >= 0 ? read_entries(directory, page) : errno == ENOENT) ||
		  fail_errno(call->error, "cannot list %s", path_of(call));

	io_close(directory);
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

static bool sweep_directory(struct call *call, const struct sweep *sweep, const struct store *store,
			    const char *prefix)
{
	const struct page_request request = { .directory = store->directory };
	struct page page = { 0 };
	bool ok = list_objects(call, &request, &page) == STORE_OK;

	for (size_t i = 0; ok && i < page.count; i++) {
		const struct page_item *item = &page.items[i];

		if (item->directory || item->modified >= sweep->before || !is_temporary(item->name, prefix))
			continue;

		char *path = naming_join(store->name, item->name);

		strings_addf(sweep->swept, "temporary file %s", item->name);
		if (!sweep->dry_run && unlink(path) != 0 && errno != ENOENT)
			ok = fail_errno(call->error, "cannot remove %s", path);
		free(path);
	}
	page_free(&page);
	return ok;
}

static bool sweep_temporaries(struct call *call, const struct sweep *sweep)
{
	const struct store *store = call->operation->store;

	if (!sweep_directory(call, sweep, store, sweep->prefix))
		return false;
	return !store->packs || (sweep_directory(call, sweep, store->packs, "") &&
				 sweep_directory(call, sweep, store->marks, ""));
}

static bool read_object(struct call *call, struct local_file *file, uint64_t offset, void *data, size_t size,
			size_t *got)
{
	ssize_t count = io_read_at(file->fd, data, size, offset);

	/* On NFS an open file is lost when another machine replaces or removes it. */
	if (count < 0 && errno == ESTALE)
		return fail(call->error, ERROR_REPLACED,
			    "cannot read %s: it was replaced or removed meanwhile", path_of(call));
	if (count < 0)
		return fail_errno(call->error, "cannot read %s", path_of(call));
	*got = (size_t)count;
	return *got == size || offset + *got >= file->version.size ||
	       fail(call->error, ERROR_REPLACED, "cannot read %s: it shrank while it was read",
		    path_of(call));
}

/*
 * Makes a directory within the store, with the group and the mode of the one above it, whatever the umask:
 * whoever may write to the store must be able to write here. It appears whole, by a rename, so that no other
 * user meets it closed. Anyone may renew a mark, so the directory of marks is never sticky.
 */
static bool make_inner_directory(const char *path)
{
	const char *leaf = strrchr(path, '/') + 1;
	AUTO_FREE char *parent = text_copy_part(path, (size_t)(leaf - path));
	AUTO_FREE char *temporary = text_printf("%s.directory" TEMPORARY_MARK "XXXXXX", parent);
	struct stat above;

	if (stat(parent, &above) != 0)
		return false;
	if (!(above.st_mode & (S_IWGRP | S_IWOTH)))
		return mkdir(path, 0777) == 0 || errno == EEXIST;
	if (!mkdtemp(temporary))
		return false;

	mode_t mode = above.st_mode & (strcmp(leaf, NAMING_MARKS) == 0 ? 02777 : 03777);

	/*
	 * A user outside the group cannot pass it on, and must not open the directory to their own group
	 * instead.
	 */
	if (chown(temporary, (uid_t)-1, above.st_gid) != 0 && !(mode & S_IWOTH))
		mode &= ~(mode_t)S_IWGRP;
	if (chmod(temporary, mode | S_IRWXU) == 0 && rename(temporary, path) == 0)
		return true;

	/* Another job was first, or the file system has no modes. */
	(void)rmdir(temporary);
	return mkdir(path, 0777) == 0 || errno == EEXIST;
}

/* Makes every directory that `path` lies in. `path` starts as the path of the call's object does. */
static bool make_parents(const struct call *call, const char *path)
{
	const char *name = call->operation->name;
	size_t outer = *name ? (size_t)(name - path_of(call)) : SIZE_MAX;
	AUTO_FREE char *copy = text_copy(path);
	bool ok = true;

	for (char *slash = copy; ok && (slash = strchr(slash + 1, '/'));) {
		*slash = '\0';
		if (access(copy, F_OK) != 0)
			ok = (size_t)(slash - copy) > outer ? make_inner_directory(copy)
							    : mkdir(copy, 0777) == 0 || errno == EEXIST;
		*slash = '/';
	}
	return ok;
}

static bool create_in(const struct call *call, const char *directory, struct local_file *file)
{
	if (os_can_link_unnamed()) {
		file->fd = os_open_unnamed(AT_FDCWD, directory, O_WRONLY | O_CLOEXEC, 0666);
		if (file->fd >= 0 || errno != EOPNOTSUPP)
			return file->fd >= 0;
	}

	char *path = temporary_path(call);

	file->fd = open(path, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666);
	if (file->fd >= 0)
		file->temporary = path;
	else
		free(path);
	return file->fd >= 0;
}

static bool fail_to_write(struct call *call)
{
	return fail_errno(call->error, "cannot write to the store %s", call->operation->backend->name);
}

static bool create_object(struct call *call, struct local_file *file)
{
	AUTO_FREE char *directory = text_printf("%.*s.", directory_length(call), path_of(call));

	if (create_in(call, directory, file))
		return true;
	if (errno == ENOENT && make_parents(call, directory) && create_in(call, directory, file))
		return true;
	return fail_to_write(call);
}

static bool write_object(struct call *call, struct local_file *file, const void *data, size_t size)
{
	uint64_t steps = file->written / WRITE_BACK_STEP;

	if (!io_write(file->fd, data, size))
		return fail_to_write(call);
	file->written += size;
	if (file->written / WRITE_BACK_STEP > steps)
		os_start_write_back(file->fd, steps * WRITE_BACK_STEP);
	return true;
}

/* Fails with EEXIST if the name is taken. */
static bool place_new(const struct local_file *file, const char *path)
{
	if (!file->temporary)
		return os_link_unnamed(file->fd, path);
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

		if (!os_link_unnamed(file->fd, path)) {
			free(path);
			return false;
		}
		file->temporary = path;
	}
	return rename(file->temporary, path_of(call)) == 0;
}

/* Some file systems have nothing to synchronise, and say so. */
static bool make_durable(const struct local_file *file)
{
	if (fsync(file->fd) != 0 && errno != EINVAL && errno != EOPNOTSUPP && errno != ENOSYS)
		return false;
	return driver_flush(file);
}

/* A long key's directories may not be there yet. */
static bool place_with_parents(const struct call *call, const struct local_file *file)
{
	const char *path = path_of(call);

	if (place_new(file, path))
		return true;
	return errno == ENOENT && make_parents(call, path) && place_new(file, path);
}

static enum store_result publish_object(struct call *call, struct local_file *file, bool overwrite)
{
	bool ok = make_durable(file) && place_with_parents(call, file);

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

static bool open_store(struct backend *backend, struct error *error)
{
	if (!*backend->name)
		return fail(error, ERROR_USAGE, "the store's location is empty");
	if (strncasecmp(backend->name, "file://", strlen("file://")) == 0 &&
	    !path_from_url(backend->name, error))
		return false;
	url_trim_slashes(backend->name, 1);
	return true;
}

const struct driver file_driver = {
	.name = "file",
	.size = sizeof(struct backend),
	.features = STORE_MAY_ALIAS,
	.open = open_store,
	.stat = stat_object,
	.remove = remove_object,
	.list = list_objects,
	.sweep = sweep_temporaries,
	.local = &local,
};
