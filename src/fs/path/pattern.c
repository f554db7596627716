/*
 * Matching never recurses. A star that matched too little is given one more byte, and a `**` one more
 * component; only the latest of each is ever tried again, since whatever an earlier one could have swallowed
 * the latest can swallow too.
 */
#include "cachepipe/fs/path/pattern.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "cachepipe/base/name.h"

struct pattern_rule {
	char *glob;
	const char *tail; /* The plain bytes that end `glob`, which turn most names away at once. */
	size_t tail_length;
	bool anchored; /* Matches the whole name, rather than its last component. */
	bool floats;   /* Matches at any depth. */
	bool reserved; /* Spells a path outside the working directory. */
	bool directories_only;
	bool keeps;
};

/* If "[:name:]" is at `*pattern`, steps over it and notes whether it holds `byte`. */
static bool take_class(const char **pattern, unsigned char byte, bool *found)
{
	static const struct {
		const char *name;
		int (*holds)(int);
	} classes[] = {
		{ "[:alnum:]", isalnum }, { "[:alpha:]", isalpha }, { "[:blank:]", isblank },
		{ "[:cntrl:]", iscntrl }, { "[:digit:]", isdigit }, { "[:graph:]", isgraph },
		{ "[:lower:]", islower }, { "[:print:]", isprint }, { "[:punct:]", ispunct },
		{ "[:space:]", isspace }, { "[:upper:]", isupper }, { "[:xdigit:]", isxdigit },
	};

	for (size_t i = 0; **pattern == '[' && i < COUNT_OF(classes); i++) {
		if (text_starts_with(*pattern, classes[i].name)) {
			*pattern += strlen(classes[i].name);
			*found |= classes[i].holds(byte) != 0;
			return true;
		}
	}
	return false;
}

static unsigned char take_byte(const char **pattern)
{
	if (**pattern == '\\' && (*pattern)[1])
		++*pattern;
	return (unsigned char)*(*pattern)++;
}

/* The end of the bracket expression at `pattern`, or NULL if it is never closed and so is a plain "[". */
static const char *scan_bracket(const char *pattern, unsigned char byte, bool *matches)
{
	bool negated = pattern[1] == '!' || pattern[1] == '^';
	bool found = false;

	pattern += 1 + negated;
	do {
		if (!*pattern)
			return NULL;
		if (take_class(&pattern, byte, &found))
			continue;

		unsigned char low = take_byte(&pattern);
		unsigned char high = low;

		if (pattern[0] == '-' && pattern[1] && pattern[1] != ']') {
			pattern++;
			high = take_byte(&pattern);
		}
		found |= byte == low || (low < byte && byte <= high);
	} while (*pattern != ']');
	*matches = found != negated;
	return pattern + 1;
}

/* Steps over one element that is not a star, and says whether it matches `byte`. */
static bool take_element(const char **pattern, unsigned char byte)
{
	bool matches = true;
	const char *end = NULL;

	if (**pattern == '?')
		end = *pattern + 1;
	else if (**pattern == '[')
		end = scan_bracket(*pattern, byte, &matches);
	if (!end)
		return take_byte(pattern) == byte;
	*pattern = end;
	return matches;
}

static bool ends_component(const char *text)
{
	return *text == '\0' || *text == '/';
}

/* On a match, leaves both at the ends of their components. */
static bool take_component(const char **pattern_at, const char **name_at)
{
	const char *pattern = *pattern_at, *name = *name_at;
	const char *after_star = NULL, *star_end = NULL;

	while (!ends_component(name)) {
		if (*pattern == '*') {
			after_star = ++pattern;
			star_end = name;
		} else if (!ends_component(pattern) && take_element(&pattern, (unsigned char)*name)) {
			name++;
		} else if (after_star) {
			pattern = after_star;
			name = ++star_end;
		} else {
			return false;
		}
	}
	while (*pattern == '*')
		pattern++;
	*pattern_at = pattern;
	*name_at = name;
	return ends_component(pattern);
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
	bool matches;

	for (; *pattern; take_byte(&pattern))
		if (*pattern == '*' || *pattern == '?' ||
		    (*pattern == '[' && scan_bracket(pattern, 0, &matches)))
			return true;
	return false;
}

char *pattern_quote(const char *pattern, size_t length)
{
	char *quoted = malloc(strlen(pattern) + length + 1), *end = quoted;

	if (!quoted)
		return NULL;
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
	if (!array_grow(rules) || !(rule.glob = strndup(line, length)))
		return fail_memory(error);
	while (rule.tail_length < length && !strchr("*?]\\/", line[length - rule.tail_length - 1]))
		rule.tail_length++;
	rule.tail = rule.glob + length - rule.tail_length;
	rule.floats = !rule.anchored || skip_globstar(rule.glob);
	rule.reserved = name_is_reserved(rule.glob);
	rules->items[rules->count++] = rule;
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

	for (size_t i = rules->count; i-- > 0;) {
		const struct pattern_rule *rule = &rules->items[i];
		const char *subject;

		if ((is_directory || !rule->directories_only) && !(rule->floats && above_path) &&
		    has_tail(rule, name, length) && (subject = subject_of(rule, name, anchor)) &&
		    pattern_match(rule->glob, subject))
			return rule->keeps ? PATTERN_KEPT : PATTERN_IGNORED;
	}
	return PATTERN_SILENT;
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
	for (size_t i = 0; i < rules->count; i++)
		free(rules->items[i].glob);
	free(rules->items);
	*rules = (struct pattern_rules){ 0 };
}
