#include "fs/write/merge.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cachepipe/base/io.h"
#include "cachepipe/fs/path/directory.h"
#include "cachepipe/fs/path/path.h"
#include "fs/path/listing.h"
#include "fs/write/descend.h"
#include "fs/write/remove.h"

static bool is_precious(void *context, const char *path, bool is_directory)
{
	const struct destination *destination = context;

	return (is_directory && strcmp(name_leaf(path), ".git") == 0) ||
	       path_is_among(destination->own, path, ".");
}

bool merge_evict(const struct merge *merge, struct spot spot, const char *relative, bool dry_run,
		 struct error *error)
{
	const struct destination *destination = merge->destination;
	struct removal removal = { .spare = is_precious,
				   .context = (void *)destination,
				   .cancel = destination->cancel,
				   .dry_run = dry_run };
	char *path = name_join(merge->target->path, relative);
	bool ok = path || fail_memory(error);

	/* The real removal can open what the owner has shut; a dry run cannot. */
	if (ok && !remove_tree(spot.at, spot.leaf, path, true, &removal) && !(dry_run && errno == EACCES))
		ok = cancel_check(destination->cancel, error) && fail_errno(error, "cannot remove %s", path);
	if (ok && removal.spared)
		ok = fail(error, ERROR_FAILED,
			  "the archive has a file or link where the directory %s stands, which is or holds a "
			  ".git, a mount point or the store (move it away)",
			  path);
	if (ok && !dry_run)
		warning(destination->warnings,
			"removed the directory %s: the archive has a file or link there", path);
	free(path);
	return ok;
}

static bool is_spared_by_clean(void *context, const char *name, bool is_directory)
{
	const struct merge *merge = context;
	const struct target *target = merge->target;

	return text_starts_with(name_leaf(name), STAGE_DIR_PREFIX) ||
	       path_is_among(merge->destination->own, target->path, name_within(name, target->name)) ||
	       pattern_rules_judge(merge->destination->excludes, name, is_directory) == PATTERN_IGNORED;
}

bool merge_clean(const struct merge *merge, int at, const char *directory, const struct listing_item *item,
		 bool dry_run, struct error *error)
{
	const struct target *target = merge->target;
	struct cancel *cancel = merge->destination->cancel;
	struct removal removal = {
		.spare = is_spared_by_clean, .context = (void *)merge, .cancel = cancel, .dry_run = dry_run
	};
	char *relative = name_join(directory, item->name),
	     *name = relative ? name_join(target->name, relative) : NULL;
	bool ok = name || fail_memory(error);

	if (ok && !remove_tree(at, item->name, name, item->is_directory, &removal) &&
	    !(dry_run && errno == EACCES))
		ok = cancel_check(cancel, error) &&
		     fail_errno(error, "cannot clean away %s/%s", target->path, relative);
	free(name);
	free(relative);
	return ok;
}

static bool survey_collision(const struct merge *merge, const char *directory, struct spot from,
			     struct spot to, struct strings *below, struct error *error)
{
	struct stat staged;

	if (fstatat(from.at, from.leaf, &staged, AT_SYMLINK_NOFOLLOW) != 0)
		return !merge->destination->clean ||
		       merge_clean(merge, to.at, directory, &(struct listing_item){ to.leaf, true }, true,
				   error);
	if (S_ISDIR(staged.st_mode))
		return strings_add(below, to.leaf) || fail_memory(error);

	char *relative = name_join(directory, to.leaf);
	bool ok = relative ? merge_evict(merge, to, relative, true, error) : fail_memory(error);

	free(relative);
	return ok;
}

/* Its owner can always open a directory up, which the merge will do. */
static bool is_ours(int fd)
{
	struct stat status;
	int cause = errno;
	bool ours = fstat(fd, &status) == 0 && status.st_uid == geteuid();

	errno = cause;
	return ours;
}

static bool survey_directory(void *context, const char *directory, struct strings *below, struct error *error)
{
	const struct merge *merge = context;
	struct listing listing = { 0 };
	int from = directory_open(merge->from, directory),
	    to = from < 0 ? -1 : directory_open(merge->to, directory);
	bool ok = to >= 0 && (faccessat(to, ".", W_OK, 0) == 0 || (errno == EACCES && is_ours(to))) &&
		  (listing_read(&listing, to) || (errno == EACCES && is_ours(to)));

	if (!ok && (to >= 0 || errno != EACCES))
		error_set_errno(error, "cannot write to %s/%s", merge->target->path, directory);
	else
		ok = true;
	for (size_t i = 0; ok && i < listing.count; i++) {
		const char *leaf = listing.items[i].name;

		if (listing.items[i].is_directory)
			ok = survey_collision(merge, directory, (struct spot){ from, leaf },
					      (struct spot){ to, leaf }, below, error);
	}
	listing_free(&listing);
	io_close(from);
	io_close(to);
	return ok;
}

bool merge_survey(const struct merge *merge, struct error *error)
{
	return descend(merge->destination->workers, merge->destination->cancel, survey_directory,
		       (void *)merge, error);
}
