/* What one cache is: its keys and its files. The description is the same for a save and for a restore. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "cachepipe/base/buffer.h"

/* A cache borrows all that it points to, from the command line or from a project's plan. */
/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): the fields are grouped by meaning. */
struct cache {
	/* With a store of one object, `key` is only what the report calls that object. */
	const char *key;
	const char *key_facts; /* What went into a key of --auto, which the archive carries; or NULL. */
	struct strings fallbacks;

	struct strings paths;    /* As typed, with `~/` and globs. */
	struct strings excludes; /* Without the `!` of a path list. */
	struct strings withheld; /* More excludes, which the archive does not record. */
	bool paths_are_optional; /* A PATH that does not exist is not worth a warning. */
	bool no_follow;          /* A PATH that is a symlink stands for itself. */
	bool keep_owners;

	/* Tools' configuration files, typed like PATHs, whose secrets must not get into the cache. */
	struct strings credential_files;

	/*
	 * Units are the parts of the cache that stand alone, such as a package's directory. These are their
	 * globs, typed like PATHs. A file that matches none is a unit of its own. The manual calls units
	 * entries, but in the source an entry is one member of an archive.
	 */
	struct strings units;
	bool is_one_unit;           /* Only the whole cache stands alone. */
	int64_t keep_unused_time;   /* A save leaves out the units that went unused for this long, */
	unsigned keep_unused_saves; /* or for this many saves. With both zero, no record of use is kept. */

	/* The sources that the cache was built from; see sources/sources.h. */
	struct strings sources;     /* Directories, as typed. */
	struct strings not_sources; /* The PATHs of other caches, which may lie in those directories. */
	bool skips_new_directories; /* An untracked directory that the build has made holds no sources. */

	/* A save uploads only the bytes that an earlier cache, its parent, lacks. */
	bool incremental;

	/* A save that finds no other parent takes the newest cache under the first of these that has one. */
	struct strings parent_prefixes;
};
