#include "fs/share/marker.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/base/io.h"
#include "cachepipe/fs/path/directory.h"
#include "cachepipe/fs/path/path.h"
#include "cachepipe/fs/path/pattern.h"

/* A marker whose lock we would not see is dead after ten missed renewals, or with clocks that far apart. */
#define PATIENCE (30 * SECOND)

/* Nothing but a signal wakes a blocked flock, so a wait that must be cancellable has to ask again. */
#define POLL_INTERVAL (10 * MILLISECOND)

static void read_lines(const char *text, struct strings *lines)
{
	for (const char *end = text ? strchr(text, '\n') : NULL; end;) {
		const char *line = end + 1;

		end = strchr(line, '\n');
		if (end && end - line > MARKER_DIGEST_LENGTH + 1)
			strings_addf(lines, "%.*s", (int)(end - line), line);
	}
	if (lines->count == 0)
		strings_addf(lines, "%0*d " MARKER_WHOLE_TREE, MARKER_DIGEST_LENGTH, 0);
}

bool marker_read(int directory, enum claim_intent intent, struct marker *marker)
{
	marker->lines = (struct strings){ 0 };
	if (!claim_examine(directory, MARKER_NAME, intent, PATIENCE, &marker->claim))
		return false;
	if (marker->claim.state != CLAIM_ABSENT)
		read_lines(marker->claim.text, &marker->lines);
	return true;
}

void marker_close(struct marker *marker)
{
	claim_close_view(&marker->claim);
	strings_free(&marker->lines);
}

bool marker_is_anothers_turn(const struct marker *marker, const char *self)
{
	const struct claim_view *claim = &marker->claim;

	return claim->state == CLAIM_LIVE && !(self && claim->text && text_starts_with(claim->text, self));
}

/* `leaf` is a file in the marker's directory, or NULL for anything further down. */
static bool covers(const struct marker *marker, const char *leaf)
{
	for (size_t i = 0; i < marker->lines.count; i++) {
		const char *glob = marker_glob(marker->lines.items[i]);

		if (strcmp(glob, MARKER_WHOLE_TREE) == 0 || (leaf && pattern_match(glob, leaf)))
			return true;
	}
	return false;
}

bool marker_covers_any(const struct marker *marker, const struct listing *listing)
{
	for (size_t i = 0; i < listing->count; i++) {
		const struct listing_item *item = &listing->items[i];

		if (!item->is_directory && strcmp(item->name, MARKER_NAME) != 0 && covers(marker, item->name))
			return true;
	}
	return covers(marker, NULL);
}

static bool is_live_in(int directory)
{
	struct claim_view view;
	bool is_live = claim_examine(directory, MARKER_NAME, CLAIM_LOOK, PATIENCE, &view) &&
		       view.state == CLAIM_LIVE;

	claim_close_view(&view);
	return is_live;
}

bool marker_wait_in(int directory, struct cancel *cancel, struct error *error)
{
	/* The pauses differ, so that two restores that gave way to each other do not come back together. */
	while (cancel_sleep(cancel, clock_now() % POLL_INTERVAL) && is_live_in(directory))
		;
	return cancel_check(cancel, error);
}

bool marker_wait(const char *path, struct cancel *cancel, struct error *error)
{
	int fd = directory_open(AT_FDCWD, path);
	bool ok = marker_wait_in(fd, cancel, error);

	io_close(fd);
	return ok;
}

/*
 * Whether a marker above `path` may be of a restore that wrote to it. Anyone can leave a file of that name in
 * a shared directory, and in a sticky one nobody else can remove it.
 */
static bool concerns(const struct marker *marker, int directory, const char *path)
{
	uid_t placer = marker->claim.status.st_uid;
	struct stat status;

	if (placer == geteuid() || (lstat(path, &status) == 0 && placer == status.st_uid))
		return true;
	return marker->claim.text && fstat(directory, &status) == 0 && !(status.st_mode & S_ISVTX);
}

static bool covers_own_directory(const struct marker *marker, int fd)
{
	CLEANUP(listing_free) struct listing listing = { 0 };

	return !listing_read(&listing, fd) || marker_covers_any(marker, &listing);
}

/* `rest` leads from the marker's directory to `path`. */
static bool is_in_the_way(const struct marker_search *search, const struct marker *marker, int directory,
			  const char *path, const char *rest)
{
	bool is_live = marker_is_anothers_turn(marker, search->self);
	struct stat status;

	if (!is_live && (search->self || marker->claim.state == CLAIM_ABSENT))
		return false;
	if (strcmp(rest, ".") == 0)
		return is_live || covers_own_directory(marker, directory);

	bool is_file_here = !strchr(rest, '/') &&
			    fstatat(directory, rest, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
			    !S_ISDIR(status.st_mode);

	return covers(marker, is_file_here ? rest : NULL) && concerns(marker, directory, path);
}

/* A directory that cannot be searched holds nothing that a save could pack, or a build trip over. */
static bool is_out_of_reach(void)
{
	return errno == ENOENT || errno == ENOTDIR || errno == EACCES || errno == ENAMETOOLONG;
}

static bool search_in(struct marker_search *search, const char *directory, const char *path, bool *found)
{
	struct marker marker;
	int fd = directory_open(AT_FDCWD, directory);

	if (fd < 0)
		return is_out_of_reach();

	bool ok = marker_read(fd, CLAIM_LOOK, &marker);

	*found = ok && is_in_the_way(search, &marker, fd, path, path_within(path, directory));
	search->is_live = marker.claim.state == CLAIM_LIVE;
	ok = ok || is_out_of_reach();
	marker_close(&marker);
	io_close(fd);
	return ok;
}

bool marker_search(struct marker_search *search, const char *path, struct error *error)
{
	AUTO_FREE char *directory = text_copy(path);
	bool found = false;

	for (unsigned level = 0;; level++, path_to_parent(directory)) {
		/* A marker in the parent may cover this file, though not the last one. */
		if (level > 1 && search->cleared && path_within(search->cleared, directory))
			break;
		if (!search_in(search, directory, path, &found))
			return fail_errno(error, "cannot look for " MARKER_NAME " in %s", directory);
		if (found) {
			search->directory = text_copy(directory);
			return true;
		}
		if (directory[1] == '\0')
			break;
	}
	search->cleared = path;
	return true;
}

bool marker_fail(const char *path, enum error_kind kind, struct error *error)
{
	return fail(error, kind,
		    "%s is half restored: a restore was cut short there, and has left " MARKER_NAME
		    " (restore all of it again, or delete it)",
		    path);
}
