#include "cachepipe/fs/path/glob.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "cachepipe/base/io.h"
#include "cachepipe/base/listing.h"
#include "cachepipe/base/os/files.h"
#include "cachepipe/fs/path/directory.h"
#include "cachepipe/fs/path/pattern.h"

#define STEP(index) (GLOB_FIRST_STEP << (index))

static bool add_step(struct glob *glob, const char *component, const char *typed, struct error *error)
{
	if (strcmp(component, "..") == 0)
		return fail(error, ERROR_USAGE, "the glob '%s' has '..' after a wildcard", typed);
	if (glob->steps.count == GLOB_MOST_STEPS)
		return fail(error, ERROR_USAGE, "the glob '%s' has more than %d components", typed,
			    GLOB_MOST_STEPS);
	if (strlen(component) >= 2 && !component[strspn(component, "*")])
		glob->globstars |= STEP(glob->steps.count);
	if (pattern_is_glob(component))
		glob->wildcards |= STEP(glob->steps.count);
	strings_add(&glob->steps, component);
	return true;
}

bool glob_parse(struct glob *glob, const char *text, const char *typed, struct error *error)
{
	AUTO_FREE char *copy = text_copy(text);
	bool ok = true;

	for (char *rest = copy; ok && rest;) {
		const char *component = strsep(&rest, "/");

		if (*component && strcmp(component, ".") != 0)
			ok = add_step(glob, component, typed, error);
	}
	return ok;
}

void glob_free(struct glob *glob)
{
	strings_free(&glob->steps);
}

glob_steps glob_match(const struct glob *glob, glob_steps next, const char *leaf)
{
	glob_steps matched = 0;

	for (size_t i = 0; i < glob->steps.count; i++) {
		if (!(next & STEP(i)))
			continue;
		if (glob->globstars & STEP(i))
			next |= STEP(i + 1); /* A `**` may match no component at all. */
		if (pattern_match(glob->steps.items[i], leaf))
			matched |= STEP(i);
	}
	return matched;
}

static glob_steps last_step(const struct glob *glob)
{
	return STEP(glob->steps.count) >> 1;
}

bool glob_is_complete(const struct glob *glob, glob_steps matched)
{
	return (matched & last_step(glob)) != 0;
}

glob_steps glob_inside(const struct glob *glob, glob_steps matched)
{
	return (matched & glob->globstars) | (matched & ~last_step(glob)) << 1;
}

static void drop_lost_and_found(struct listing *listing, int fd)
{
	size_t kept = 0;

	for (size_t i = 0; i < listing->count; i++)
		if (!directory_is_lost_and_found(fd, listing->items[i].name))
			listing->items[kept++] = listing->items[i];
	listing->count = kept;
}

static bool read_names(const struct glob_walk *walk, struct listing *listing, struct error *error)
{
	const char *path = walk->path.size > 0 ? buffer_text(&walk->path) : "/";
	int fd = walk->follows_links ? open(path, OS_SEARCH_ONLY | O_DIRECTORY | O_CLOEXEC)
				     : directory_open(AT_FDCWD, path);
	bool ok = fd >= 0 && listing_read(listing, fd);

	if (ok) {
		drop_lost_and_found(listing, fd);
		listing_sort(listing);
	} else {
		listing->count = 0;
	}
	io_close(fd);
	if (ok || errno == ENOENT || errno == ENOTDIR || errno == ELOOP)
		return true;
	return walk->may_skip(walk->context, path) ||
	       fail_errno(error, "cannot search %s%s", path, walk->purpose);
}

bool glob_list(struct glob_walk *walk, glob_steps next, struct error *error)
{
	struct listing listing = { 0 };
	size_t length = walk->path.size;
	bool ok = cancel_check(walk->cancel, error) && read_names(walk, &listing, error);

	for (size_t i = 0; ok && i < listing.count; i++) {
		const struct listing_item *item = &listing.items[i];
		glob_steps matched = glob_match(walk->glob, next, item->name);

		if (!matched)
			continue;
		walk->path.size = length;
		walk->is_at_regular_file = item->is_regular;
		buffer_printf(&walk->path, "/%s", item->name);
		ok = walk->visit(walk->context, matched, item->is_directory, error);
	}
	listing_free(&listing);
	return ok;
}
