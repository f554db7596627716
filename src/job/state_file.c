#include "cachepipe/job/state_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cachepipe/base/digest.h"
#include "cachepipe/base/io.h"
#include "cachepipe/base/listing.h"
#include "cachepipe/base/small_file.h"

#define KEPT_SECONDS (30 * 24 * 3600)

static char *path_of(const struct agent *agent, const char *folder, const char *name)
{
	return agent->state_directory ? text_printf("%s/%s/%s", agent->state_directory, folder, name) : NULL;
}

void state_file_remove(const struct agent *agent, const char *folder, const char *name)
{
	char *path = path_of(agent, folder, name);

	if (path)
		unlink(path);
	free(path);
}

int state_file_open(const struct agent *agent, const char *folder, const char *name)
{
	char *path = path_of(agent, folder, name);
	int fd = path ? open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC) : -1;
	struct stat status;

	free(path);
	if (fd < 0 || fstat(fd, &status) != 0) {
		io_close(fd);
		return -1;
	}

	bool is_ours_alone = status.st_uid == geteuid() && !(status.st_mode & (S_IWGRP | S_IWOTH));

	if (S_ISREG(status.st_mode) && is_ours_alone)
		return fd;
	io_close(fd);
	return -1;
}

bool state_file_read_part(int fd, struct buffer *part)
{
	uint8_t stored[DIGEST_SIZE], digest[DIGEST_SIZE];
	struct error ignored;
	struct stat status;
	size_t size;

	if (io_read(fd, &size, sizeof(size)) != sizeof(size) || fstat(fd, &status) != 0)
		return false;
	if (size > (uint64_t)status.st_size || !buffer_renew(part, size))
		return false;
	if (io_read(fd, part->data, size) != (ssize_t)size || io_read(fd, stored, DIGEST_SIZE) != DIGEST_SIZE)
		return false;
	part->size = size;
	return digest_of(part->data, size, digest, &ignored) && memcmp(digest, stored, DIGEST_SIZE) == 0;
}

/* Each part is stored as its size, its bytes and their digest, which shows whether a crash has torn it. */
static bool replace(int folder, const char *name, const struct buffer *parts, size_t count)
{
	AUTO_FREE struct buffer *pieces = memory_new(3 * count, sizeof(*pieces));
	AUTO_FREE uint8_t *digests = memory_new(count, DIGEST_SIZE);
	char temporary[17];
	struct error ignored;

	for (size_t i = 0; i < count; i++) {
		uint8_t *digest = digests + i * DIGEST_SIZE;

		if (!digest_of(parts[i].data, parts[i].size, digest, &ignored)) {
			errno = ENOMEM;
			return false;
		}
		pieces[3 * i] = (struct buffer){ .data = (uint8_t *)&parts[i].size, .size = sizeof(size_t) };
		pieces[3 * i + 1] = parts[i];
		pieces[3 * i + 2] = (struct buffer){ .data = digest, .size = DIGEST_SIZE };
	}
	io_random_name(temporary, sizeof(temporary) - 1);

	const struct small_file file = {
		.directory = folder, .name = name, .temporary = temporary, .mode = 0600
	};

	return small_file_replace(&file, pieces, 3 * count);
}

/* Only names such as ours are touched, in case the directory was chosen badly. */
static bool looks_ours(const char *name)
{
	return strlen(name) >= 16 && strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789") == strlen(name);
}

/*
 * Ages are taken from the file that has just been written, since the file system may have a clock of its own.
 */
static void remove_old_files(int folder, const char *newest)
{
	struct listing listing = { 0 };
	struct stat status;

	if (fstatat(folder, newest, &status, AT_SYMLINK_NOFOLLOW) != 0)
		return;

	time_t before = status.st_mtime - KEPT_SECONDS;

	listing_read(&listing, folder); /* If that fails, they stay for now. */
	for (size_t i = 0; i < listing.count; i++) {
		const char *name = listing.items[i].name;

		if (looks_ours(name) && fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
		    status.st_mtime < before)
			unlinkat(folder, name, 0);
	}
	listing_free(&listing);
}

void state_file_write(const struct agent *agent, const char *folder, const char *name,
		      const struct buffer *parts, size_t count)
{
	if (!agent->state_directory)
		return;

	/* What is missing of the path is made for this user alone, as the XDG rules ask. */
	char *path = text_printf("%s/%s/", agent->state_directory, folder);
	int directory = io_make_parents(path, 0700) ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;

	if (directory >= 0 && replace(directory, name, parts, count))
		remove_old_files(directory, name);
	else
		warning(agent->warnings,
			"cannot write to %s: %s (later jobs will be slower; use --state-dir)",
			agent->state_directory, strerror(errno));
	io_close(directory);
	free(path);
}
