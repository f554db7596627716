/* Globs and gitignore rules, over relative names with single slashes. Names are bytes, in any locale. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "cachepipe/base/buffer.h"
#include "cachepipe/base/error.h"
#include "cachepipe/base/table.h"

/* Whether `pattern` has an unescaped `*`, `?` or bracket expression. */
bool pattern_is_glob(const char *pattern);

/*
 * Whether all of `name` matches. `*`, `?` and `[...]` stay within one component and do match a leading dot;
 * a component `**` matches any number of components, or at the end of the pattern one or more; a backslash
 * quotes. The time is at worst the product of the two lengths.
 */
bool pattern_match(const char *pattern, const char *name);

/* A copy of `pattern` whose first `length` bytes match only themselves. */
char *pattern_quote(const char *pattern, size_t length);

/* The rules of one .gitignore, or of a command's excludes. Starts zeroed. */
struct pattern_rules {
	size_t count;

	/* Rules that spell one whole name are found by that name, since a cache may have thousands. */
	struct table literal_files, literal_directories;
	struct {
		struct pattern_rule *items;
		size_t count, capacity;
	} globs;
};

enum pattern_verdict {
	PATTERN_SILENT,
	PATTERN_IGNORED,
	PATTERN_KEPT,
};

/* Adds one line of a .gitignore: blank, a `#` comment, or a rule with `!`, anchoring and a final slash. */
bool pattern_rules_add(struct pattern_rules *rules, const char *line, struct error *error);

/*
 * What the last rule that matches `name` itself says. The caller has already asked about its parents. No
 * wildcard matches "." or any part of an anchor.
 */
enum pattern_verdict pattern_rules_judge(const struct pattern_rules *rules, const char *name,
					 bool is_directory);

/*
 * Whether `name` or any directory above it is ignored. Its first `named` bytes are a PATH, above which only
 * the rules that spell a path count: "tmp" does not take away the PATH tmp/cache, and "/tmp" does.
 */
bool pattern_rules_cover(const struct pattern_rules *rules, const char *name, size_t named,
			 bool is_directory);

void pattern_rules_free(struct pattern_rules *rules);
