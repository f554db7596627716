/*
 * Writing entries into a stage directory, from any number of threads and in any order. No symlink is ever
 * followed and no file is written but one made here, so whatever an archive says, nothing outside the stage
 * directory is touched.
 */
#pragma once

#include "cachepipe/fs/path/directory.h"
#include "cachepipe/fs/write/destination.h"

/* A payload is what a worker has in hand: an entry, or a piece of a file that is too large for one frame. */
enum payload_kind {
	PAYLOAD_WHOLE,       /* An entry, with all its data if it is a file. */
	PAYLOAD_FIRST_PIECE, /* A file, with some of its data. */
	PAYLOAD_NEXT_PIECE,  /* More data; of the entry only the name counts. */
};

struct payload {
	enum payload_kind kind;
	struct entry entry;
	const uint8_t *data;
	const struct extent *extents; /* Where the data of a piece belongs. */
	size_t extent_count;
	struct stat *written; /* If not NULL, gets the status of a whole file that is fit for a stamp. */
};

/* Writes a payload, or notes it for `write_finish`. `cursor` is the calling thread's own. */
bool write_payload(struct stage_dir *stage_dir, struct cursor *cursor, const struct payload *payload,
		   struct error *error);

/* Writes a file with the bytes and the holes of the open file `source`. */
bool write_copy(struct stage_dir *stage_dir, struct cursor *cursor, const struct entry *entry, int source,
		struct error *error);

/* Makes way for `entry`, whose name has been written before. No other thread may be writing. */
bool write_make_way(const struct destination *destination, struct stage_dir *stage_dir,
		    const struct entry *entry, struct error *error);

/*
 * After the last payload: completes large files, makes the hard links, takes out what is unwanted, and gives
 * the directories their modes and times. Leaves each `directories` in order, with one item for each name.
 */
bool write_finish(const struct destination *destination, struct error *error);

/* The same for the directories that their owner cannot list or search, which `write_finish` passes over. */
bool write_shut_directories(const struct destination *destination, const struct stage_dir *stage_dir,
			    struct error *error);

/* These give an open file or directory the owner, mode and mtime of its entry. They set `errno`. */
bool write_file_status(const struct stage_dir *stage_dir, int fd, const struct entry *entry,
		       unsigned present_mode);
bool write_directory_status(const struct stage_dir *stage_dir, int fd, const struct entry *entry,
			    unsigned present_mode);

/* In a finished stage directory, the entry of a directory; NULL if the archive only implied it. */
const struct entry *write_find_directory(const struct stage_dir *stage_dir, const char *name);

/*
 * Counts what is in a stage directory against what was written to it, and records the size of each directory,
 * none of which may be shut yet. A cleaner of temporary files, or a `git clean`, may remove any of it at any
 * time, and a rename would publish the rest without complaint.
 */
bool write_count_staged(const struct destination *destination, struct stage_dir *stage_dir,
			struct error *error);

/* Fails unless the staged directory `name` had this many names when it was counted. */
bool write_check_count(const struct stage_dir *stage_dir, const char *name, size_t names,
		       struct error *error);

/* Counts the directories of a target again, if the first count is no longer fresh. */
bool write_recount(const struct destination *destination, const struct target *target, struct error *error);
