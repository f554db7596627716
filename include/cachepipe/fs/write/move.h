/* Putting one staged entry in the place of whatever is there, by a rename wherever that can be done. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

enum move_result {
	MOVE_DONE,
	MOVE_BLOCKED, /* A directory stands there. */
	MOVE_MOUNTED, /* A file is mounted there, which nothing can replace. */
	MOVE_FAILED,  /* `errno` says why. */
};

/* A name in an open directory. */
struct location {
	int at;
	const char *leaf;
};

/* A file or a symlink. Into another mount it is copied, and still appears whole. */
enum move_result move_file(struct location from, struct location to);

/*
 * The same for many files. On ext4 a rename over a file starts writing the new one to disk, which can double
 * the time of a merge; exchanging the two does not. Elsewhere it gains nothing, and overlayfs would copy up.
 */
enum move_result move_by_exchange(struct location from, struct location to);
bool move_prefers_exchange(int directory);

/* A directory. In another mount an empty one is made, and is then in the way like any other. */
enum move_result move_directory(struct location from, struct location to);

/*
 * Moves an entry of any kind, unless something has its name already, which is MOVE_BLOCKED. Into another
 * mount it is copied, and still appears whole.
 */
enum move_result move_if_absent(struct location from, struct location to);

/* Takes back a `move_if_absent`. What had been copied is removed. */
enum move_result move_away(struct location from, struct location to);

/* Copies a file or a symlink with its mode, time and owner. The copy appears whole. Sets `errno`. */
bool move_copy(struct location from, struct location to);

/* Copies `size` bytes into an empty file, and leaves holes where the source has them. Sets `errno`. */
bool move_copy_data(int from, int to, off_t size);
