/*
 * The units of a cache: the parts that stand alone, such as a package's directory. A unit is restored, left
 * out or trimmed as a whole. The manual calls them entries, a word that the source uses for an archive's
 * names.
 *
 * Units are given as globs that are typed like PATHs. A name belongs to the outermost match at or above it.
 * The last component of a glob may hold `{id}`, which matches letters and digits: all matches with the same
 * id below the same grandparent directory are one unit, whichever glob they match.
 */
#pragma once

#include "cachepipe/base/name.h"
#include "cachepipe/base/table.h"
#include "cachepipe/fs/path/place.h"

struct unit_rules {
	bool is_one_unit;
	struct table literals; /* The names that were given without a wildcard. */
	struct {
		struct unit_glob *items;
		size_t count, capacity;
	} globs;
};

/* Takes a cache's `units` and `is_one_unit`. Free the rules whatever the result. */
bool unit_rules_init(struct unit_rules *rules, const struct places *places, const struct strings *typed,
		     bool is_one_unit, struct error *error);
void unit_rules_free(struct unit_rules *rules);

/* Whether a glob has `{id}`, so that a unit may lie in several places. */
bool unit_rules_have_ids(const struct unit_rules *rules);

/* Checks a glob as it was typed, without looking at any file. Fails with ERROR_USAGE. */
bool unit_check_glob(const char *typed, struct error *error);

struct unit {
	/*
	 * Whether a glob matched, or the cache is one unit. Otherwise the name is a unit by itself, unless it
	 * is a directory, which then only holds units.
	 */
	bool is_matched;
	size_t top_length; /* Of the start of the name that the glob matched; else of the whole name. */

	/* The same for all names of a unit, on every agent: its top, "GRANDPARENT/{ID}", or "." for all. */
	size_t label_length;
	char label[NAME_LIMIT + 3];
};

/* Finds the unit of a valid name in an archive. Several threads may call it at once. */
void unit_of(const struct unit_rules *rules, const char *name, struct unit *unit);
