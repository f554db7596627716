/*
 * The C library's fnmatch matches one component, and this file adds `**` and gitignore's rules. A `**` that
 * matched too little is given one more component. Only the latest is ever tried again, since whatever an
 * earlier one could have swallowed the latest can swallow too.
 */
#include "cachepipe/fs/path/pattern.h"

#include <fnmatch.h>
#include <string.h>

#include "cachepipe/base/name.h"

struct pattern_rule {
	char *glob;
	uint64_t rank;    /* Its place among all the rules, from 1. */
	const char *tail; /* The plain bytes that end `glob`, which turn most names away at once. */
	size_t tail_length;
	bool anchored; /* Matches the whole name, rather than its last component. */
	bool floats;   /* Matches at any depth. */
	bool reserved; /* Spells a path outside the working directory. */
	bool directories_only;
	bool keeps;
};

/* Steps over one byte, or over a backslash and the byte that it quotes. */
static const char *skip_byte(const char *pattern)
{
	return pattern + (pattern[0] == '\\' && pattern[1] != '\0' ? 2 : 1);
}

/* The end of the bracket expression at `pattern`; NULL if there is none, or it is never closed. */
static const char *skip_bracket(const char *pattern)
{
	if (*pattern != '[')
		return NULL;
	pattern += pattern[1] == '!' || pattern[1] == '^' ? 2 : 1;
	do {
		if (*pattern == '\0')
			return NULL;

		size_t letters = text_starts_with(pattern, "[:")
					 ? strspn(pattern + 2, "abcdefghijklmnopqrstuvwxyz")
					 : 0;
		bool is_class = letters > 0 && text_starts_with(pattern + 2 + letters, ":]");

		pattern = is_class ? pattern + letters + strlen("[::]") : skip_byte(pattern);
	} while (*pattern != ']');
	return pattern + 1;
}

static bool ends_component(const char *text)
{
	return *text == '\0' || *text == '/';
}

/*
 * Copies the first component of a pattern for fnmatch, and returns its end; or NULL if it is too long. Where
 * C libraries disagree, it is respelled: "[^" as "[!", and a "[" or a backslash that opens nothing as itself.
 */
static const char *copy_component(const char *pattern, char copy[static NAME_LIMIT + 1])
{
	char *end = copy;

	while (!ends_component(pattern)) {
		const char *bracket_end = skip_bracket(pattern),
			   *next = bracket_end ? bracket_end : skip_byte(pattern);
		size_t length = (size_t)(next - pattern);

		if (length >= NAME_LIMIT - (size_t)(end - copy))
			return NULL;
		if (length == 1 && (*pattern == '[' || *pattern == '\\'))
			*end++ = '\\';
		memcpy(end, pattern, length);
		if (bracket_end && pattern[1] == '^')
			end[1] = '!';
		end += length;
		pattern = next;
	}
	*end = '\0';
	return pattern;
}

/* On a match, leaves both at the ends of their components. */
static bool take_component(const char **pattern, const char **name)
{
	char glob[NAME_LIMIT + 1], leaf[NAME_LIMIT + 1];
	const char *pattern_end = copy_component(*pattern, glob), *name_end = strchrnul(*name, '/');

	if (!pattern_end || name_end - *name > NAME_LIMIT)
		return false;
	*(char *)mempcpy(leaf, *name, (size_t)(name_end - *name)) = '\0';
	if (fnmatch(glob, leaf, 0) != 0)
		return false;
	*pattern = pattern_end;
	*name = name_end;
	return true;
}

/* The end of the `**` component at `pattern`, or NULL if it is another. */
static const char *skip_globstar(const char *pattern)
{
	if (pattern[0] != '*' || pattern[1] != '*')
		return NULL;
	pattern += strspn(pattern, "*");
	return ends_component(pattern) ? pattern : NULL;
}

bool pattern_is_glob(const char *pattern)
{
	for (; *pattern != '\0'; pattern = skip_byte(pattern))
		if (*pattern == '*' || *pattern == '?' || skip_bracket(pattern))
			return true;
	return false;
}

char *pattern_quote(const char *pattern, size_t length)
{
	char *quoted = memory_new(strlen(pattern) + length + 1, 1), *end = quoted;

	for (size_t i = 0; pattern[i] != '\0'; i++) {
		if (i < length && strchr("*?[\\", pattern[i]))
			*end++ = '\\';
		*end++ = pattern[i];
	}
	*end = '\0';
	return quoted;
}

bool pattern_match(const char *pattern, const char *name)
{
	const char *after_globstar = NULL, *globstar_end = NULL;

	for (;;) {
		const char *end = skip_globstar(pattern);

		if (end && !*end)
			return *name != '\0';
		if (end) {
			pattern = after_globstar = end + 1;
			globstar_end = name;
		} else if (take_component(&pattern, &name) && *pattern == *name) {
			if (!*name)
				return true;
			pattern++;
			name++;
		} else if (after_globstar && (globstar_end = strchr(globstar_end, '/'))) {
			pattern = after_globstar;
			name = ++globstar_end;
		} else {
			return false;
		}
	}
}

/* The length without the line's end, and without trailing spaces unless they are quoted. */
static size_t trimmed_length(const char *line)
{
	const char *end = line + strlen(line);
	const char *kept = line;

	if (end > line && end[-1] == '\r')
		end--;
	for (const char *at = line; at < end;) {
		bool is_space = *at == ' ';

		at += *at == '\\' && at + 1 < end ? 2 : 1;
		if (!is_space)
			kept = at;
	}
	return (size_t)(kept - line);
}

/* A value in the tables of literal rules holds the rule's rank, and in its lowest bit whether it keeps. */
static bool add_literal(struct table *table, const char *name, size_t length, const struct pattern_rule *rule)
{
	uint64_t *value = table_at_name(table, name, length);

	if (value)
		*value = rule->rank << 1 | rule->keeps;
	return value != NULL;
}

bool pattern_rules_add(struct pattern_rules *rules, const char *line, struct error *error)
{
	if (*line == '#')
		return true;

	struct pattern_rule rule = { .keeps = *line == '!' };

	line += rule.keeps;

	size_t length = trimmed_length(line);

	rule.directories_only = length > 0 && line[length - 1] == '/';
	length -= rule.directories_only;
	rule.anchored = memchr(line, '/', length) != NULL;
	if (length > 0 && *line == '/') {
		line++;
		length--;
	}
	if (length == 0)
		return true;
	rule.rank = ++rules->count;
	if (rule.anchored && strcspn(line, "*?[\\") >= length) {
		bool ok = add_literal(&rules->literal_directories, line, length, &rule) &&
			  (rule.directories_only || add_literal(&rules->literal_files, line, length, &rule));

		return ok || fail_memory(error);
	}
	rule.glob = text_copy_part(line, length);
	while (rule.tail_length < length && !strchr("*?]\\/", line[length - rule.tail_length - 1]))
		rule.tail_length++;
	rule.tail = rule.glob + length - rule.tail_length;
	rule.floats = !rule.anchored || skip_globstar(rule.glob);
	rule.reserved = name_is_reserved(rule.glob);
	*array_add(&rules->globs) = rule;
	return true;
}

static bool has_tail(const struct pattern_rule *rule, const char *name, size_t length)
{
	size_t size = rule->tail_length;

	return size == 0 || (size <= length && name[length - 1] == rule->tail[size - 1] &&
			     memcmp(name + length - size, rule->tail, size) == 0);
}

/*
 * What a rule is matched against, or NULL. An anchor is no directory that anyone has, so no wildcard
 * sees it.
 */
static const char *subject_of(const struct pattern_rule *rule, const char *name, size_t anchor)
{
	if (anchor > 0 && !rule->reserved) {
		if (name[anchor] == '\0' || !rule->floats)
			return NULL;
		name += anchor + 1;
	}
	return rule->anchored ? name : name_leaf(name);
}

static enum pattern_verdict judge(const struct pattern_rules *rules, const char *name, bool is_directory,
				  bool above_path)
{
	size_t length = strlen(name), anchor = name_anchor_length(name);
	uint64_t literal = table_find_name(is_directory ? &rules->literal_directories : &rules->literal_files,
					   name, length);

	for (size_t i = rules->globs.count; i-- > 0 && rules->globs.items[i].rank > literal >> 1;) {
		const struct pattern_rule *rule = &rules->globs.items[i];
		const char *subject;

		if ((is_directory || !rule->directories_only) && !(rule->floats && above_path) &&
		    has_tail(rule, name, length) && (subject = subject_of(rule, name, anchor)) &&
		    pattern_match(rule->glob, subject))
			return rule->keeps ? PATTERN_KEPT : PATTERN_IGNORED;
	}
	if (literal == 0)
		return PATTERN_SILENT;
	return literal & 1 ? PATTERN_KEPT : PATTERN_IGNORED;
}

enum pattern_verdict pattern_rules_judge(const struct pattern_rules *rules, const char *name,
					 bool is_directory)
{
	return rules->count == 0 || strcmp(name, ".") == 0 ? PATTERN_SILENT
							   : judge(rules, name, is_directory, false);
}

bool pattern_rules_cover(const struct pattern_rules *rules, const char *name, size_t named, bool is_directory)
{
	size_t anchor = name_anchor_length(name);
	char parent[NAME_LIMIT + 1];

	for (size_t end = anchor ? anchor : 1;
	     rules->count > 0 && name[end - 1] != '\0' && end < sizeof(parent); end++) {
		if (name[end] != '/')
			continue;
		*(char *)mempcpy(parent, name, end) = '\0';
		if (judge(rules, parent, true, end < named) == PATTERN_IGNORED)
			return true;
	}
	return pattern_rules_judge(rules, name, is_directory) == PATTERN_IGNORED;
}

void pattern_rules_free(struct pattern_rules *rules)
{
	for (size_t i = 0; i < rules->globs.count; i++)
		free(rules->globs.items[i].glob);
	free(rules->globs.items);
	table_free(&rules->literal_files);
	table_free(&rules->literal_directories);
	*rules = (struct pattern_rules){ 0 };
}
