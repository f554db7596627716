#include "fs/write/tally.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/base/io.h"
#include "cachepipe/base/listing.h"
#include "cachepipe/fs/path/directory.h"
#include "fs/write/descend.h"

/* A restore that has nothing to wait for publishes well within this, and counts only once. */
#define FRESH_FOR (250 * MILLISECOND)

struct count {
	struct stage_dir *stage_dir;
	const char *top; /* The name that is being counted again; NULL in the first count. */
	_Atomic uint64_t files, directories;
};

static bool list(const struct stage_dir *stage_dir, const char *name, struct listing *listing,
		 struct strings *below)
{
	int fd = directory_open(stage_dir->tree, name);
	bool ok = fd >= 0 && listing_read(listing, fd);

	io_close(fd);
	for (size_t i = 0; ok && i < listing->count; i++)
		if (listing->items[i].is_directory)
			ok = strings_add(below, listing->items[i].name);
	return ok;
}

static bool record(struct stage_dir *stage_dir, const char *name, size_t names)
{
	pthread_mutex_lock(&stage_dir->lock);

	uint64_t *size = table_at_name(&stage_dir->sizes, name, strlen(name));

	if (size)
		*size = names + 1;
	pthread_mutex_unlock(&stage_dir->lock);
	return size;
}

static bool count_directory(void *context, const char *name, struct strings *below, struct error *error)
{
	struct count *count = context;
	struct listing listing = { 0 };
	bool ok = list(count->stage_dir, name, &listing, below) &&
		  record(count->stage_dir, name, listing.count);

	if (!ok)
		stage_dir_fail(count->stage_dir, name, error);
	count->files += listing.count - below->count;
	count->directories++;
	listing_free(&listing);
	return ok;
}

/* Two directories that the file system takes for one are merged by it without an error. */
static bool check_spellings(const struct stage_dir *stage_dir, struct error *error)
{
	for (size_t i = 0; i < stage_dir->directories.count; i++) {
		const char *name = stage_dir->directories.items[i].entry.name;
		bool was_listed = table_find_name(&stage_dir->sizes, name, strlen(name)) > 0;

		if (!was_listed && !stage_dir_check_spelling(stage_dir, name, error))
			return false;
	}
	return true;
}

bool tally_count(const struct destination *destination, struct stage_dir *stage_dir, struct error *error)
{
	struct count count = { .stage_dir = stage_dir };

	if (!descend(destination->workers, destination->cancel, count_directory, &count, error) ||
	    !check_spellings(stage_dir, error))
		return false;

	/* There may be more directories: those above the entries, which the archive only implies. */
	if (count.files != stage_dir->files_made || count.directories < stage_dir->directories_made)
		return stage_dir_fail_vanished(stage_dir, error);
	return true;
}

bool tally_check(const struct stage_dir *stage_dir, const char *name, size_t names, struct error *error)
{
	uint64_t size = table_find_name(&stage_dir->sizes, name, strlen(name));

	return names == (size > 0 ? size - 1 : 0) || stage_dir_fail_vanished(stage_dir, error);
}

static bool count_again(void *context, const char *relative, struct strings *below, struct error *error)
{
	const struct count *count = context;
	struct listing listing = { 0 };
	char *name = name_join(count->top, relative);
	bool ok;

	if (!name)
		return fail_memory(error);
	if (list(count->stage_dir, name, &listing, below))
		ok = tally_check(count->stage_dir, name, listing.count, error);
	else /* By now a directory may shut its owner out. */
		ok = errno == EACCES || stage_dir_fail(count->stage_dir, name, error);
	listing_free(&listing);
	free(name);
	return ok;
}

bool tally_refresh(const struct destination *destination, const struct target *target, struct error *error)
{
	struct count count = { .stage_dir = target->stage_dir, .top = target->name };

	if (clock_now() - destination->finished_at < FRESH_FOR)
		return true;
	return descend(destination->workers, destination->cancel, count_again, &count, error);
}
