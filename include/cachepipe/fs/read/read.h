/* Examining and reading the files of a save. Each worker has a reader of its own. */
#pragma once

#include "cachepipe/fs/path/directory.h"
#include "cachepipe/fs/read/saved_path.h"
#include "cachepipe/fs/stamp.h"

/* A name that the walk found, and what is known of it so far. Owns its strings and its map. */
struct node {
	struct entry entry;
	const struct saved_path *saved_path;
	uint64_t device, inode;
	struct timespec ctime;
	struct extents *map; /* Where a file with holes has data; NULL for any other. */
	bool examined;
	bool shared; /* It has other hard links. */
	bool gone;   /* It vanished, or is of a kind that is not saved. */
};

void read_free_node(struct node *node);

/*
 * Two names are of one file only if they have the same inode and the same generation. The number of a file
 * that has been deleted soon passes to a new one, which has other times.
 */
uint64_t read_generation(const struct node *node);

/* Set `saved_paths`, and zero the rest. */
struct file_reader {
	const struct saved_paths *saved_paths;
	const struct saved_path *saved_path; /* The one that `root` belongs to. */
	int root;
	struct cursor cursor;
	struct stamp_device device;
};

void read_close(struct file_reader *reader);

/* The directory that holds a node, which stays the reader's, and its name there; or -1 and `errno`. */
int read_locate(struct file_reader *reader, const struct node *node, const char **leaf);

/* Fills a node in from the file system. A map has at most `extent_limit` runs: later holes count as data. */
bool read_examine(struct file_reader *reader, struct node *node, size_t extent_limit, struct error *error);

/* The same from a status that the caller already has. */
void read_note_status(const struct file_reader *reader, struct node *node, const struct stat *status);

/* After a failed call on a node: marks it gone, with a warning, if `errno` allows that, and else fails. */
bool read_leave_out(const struct file_reader *reader, struct node *node, bool is_directory,
		    struct error *error);

enum read_result {
	READ_DONE,
	READ_CHANGED, /* The file is no longer as it was examined, or has vanished. */
	READ_REFUSED, /* Only a caller that checks the bytes gives this. */
	READ_FAILED,
};

/* Reads runs of a file, one after another, into `data`. The file's access time stays, if it is ours. */
enum read_result read_file(struct file_reader *reader, const struct node *node, const struct extent *extents,
			   size_t count, uint8_t *data, struct error *error);

/* Fails for a file that changed. With ERROR_CHANGED the save starts again; with ERROR_FAILED it ends. */
bool read_fail_changed(const struct node *node, enum error_kind kind, struct error *error);

/* A count that grows whenever the calling thread has to read from a disk. */
long read_disk_blocks(void);

/* Asks the kernel to start reading a file. If that fails, `read_file` will say why. */
void read_ahead(struct file_reader *reader, const struct node *node);

/*
 * A node's path for a message, in storage of the calling thread's that the next call reuses. Keeps
 * `errno`.
 */
const char *read_path(const struct node *node);
