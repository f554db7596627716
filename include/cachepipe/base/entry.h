/* An entry is one name in a tree, with what both a file system and an archive know about it. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <time.h>

enum entry_kind {
	ENTRY_FILE,
	ENTRY_DIRECTORY,
	ENTRY_SYMLINK,
	ENTRY_HARDLINK,
	ENTRY_SPECIAL, /* A socket, FIFO or device, which is skipped. */
};

/* An entry's owner, by numeric ids. Both are 0 unless the save was asked to keep owners. */
struct owner {
	uint32_t user, group;
};

struct entry {
	const char *name; /* The name in the archive; see name.h. */
	const char *link; /* A symlink's text, or the name of the entry that a hard link shares. */
	enum entry_kind kind;
	unsigned mode; /* The nine rwx bits. */
	uint64_t size; /* A file's size, with its holes. */
	struct timespec mtime;
	struct owner owner;
};

/* A run of a file's bytes that is not a hole. */
struct extent {
	uint64_t offset;
	uint64_t size;
};

struct extents {
	struct extent *items;
	size_t count;
	size_t capacity;
};
