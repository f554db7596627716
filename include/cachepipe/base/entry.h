/* One name in a tree: what the file system and the archive have in common. */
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

/* Numeric ids. Both are 0 unless the save was asked to keep owners. */
struct owner {
	uint32_t user, group;
};

struct entry {
	const char *name; /* In the archive; see name.h. */
	const char *link; /* A symlink's text, or the name of the entry that a hard link shares. */
	enum entry_kind kind;
	unsigned mode; /* The nine rwx bits. */
	uint64_t size; /* Of a file, holes included. */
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
