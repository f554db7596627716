#include "cachepipe/fs/path/units.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "cachepipe/fs/path/glob.h"
#include "cachepipe/fs/path/pattern.h"

#define ID "{id}"

struct unit_glob {
	char *top;                  /* The name of the directory above the first wildcard. */
	struct glob steps;          /* Below `top`, with wildcards in the place of `{id}`. */
	char *before_id, *after_id; /* The two sides of the last component, or NULL if it has no `{id}`. */
};

bool unit_check_glob(const char *typed, struct error *error)
{
	const char *id = strstr(typed, ID);
	const char *slash = id ? strchr(id, '/') : NULL;

	if (id && ((slash && slash[strspn(slash, "/")] != '\0') || strstr(id + 1, ID)))
		return fail(error, ERROR_USAGE,
			    "the entry '%s' may have " ID " only once, in its last component", typed);
	return true;
}

static bool add_glob(struct unit_rules *rules, const char *name, const char *typed, struct error *error)
{
	struct unit_glob *glob = array_add(&rules->globs);
	const char *leaf = name_leaf(name), *id = strstr(leaf, ID);
	AUTO_FREE char *plain =
		id ? text_printf("%.*s?*%s", (int)(id - name), name, id + strlen(ID)) : text_copy(name);

	glob->top = places_glob_top(plain);
	if (id) {
		glob->before_id = text_copy_part(leaf, (size_t)(id - leaf));
		glob->after_id = text_copy(id + strlen(ID));
	}
	return glob_parse(&glob->steps, name_within(plain, glob->top), typed, error);
}

static bool add_name(struct unit_rules *rules, const char *name, const char *typed, struct error *error)
{
	if (pattern_is_glob(name) || strchr(name, '\\') || strstr(name_leaf(name), ID))
		return add_glob(rules, name, typed, error);

	uint64_t *is_unit = table_at_name(&rules->literals, name, strlen(name));

	if (!is_unit)
		return fail_memory(error);
	*is_unit = true;
	return true;
}

bool unit_rules_init(struct unit_rules *rules, const struct places *places, const struct strings *typed,
		     bool is_one_unit, struct error *error)
{
	bool ok = true;

	*rules = (struct unit_rules){ .is_one_unit = is_one_unit };
	for (size_t i = 0; ok && i < typed->count; i++) {
		struct strings names = { 0 };

		/* The PATH around the glob may be named from any of the anchors that hold it. */
		ok = unit_check_glob(typed->items[i], error) &&
		     places_names(places, typed->items[i], &names, error);
		for (size_t n = 0; ok && n < names.count; n++)
			ok = add_name(rules, names.items[n], typed->items[i], error);
		strings_free(&names);
	}
	if (table_find_name(&rules->literals, ".", 1))
		rules->is_one_unit = true;
	return ok;
}

void unit_rules_free(struct unit_rules *rules)
{
	for (size_t i = 0; i < rules->globs.count; i++) {
		struct unit_glob *glob = &rules->globs.items[i];

		free(glob->top);
		glob_free(&glob->steps);
		free(glob->before_id);
		free(glob->after_id);
	}
	free(rules->globs.items);
	table_free(&rules->literals);
	*rules = (struct unit_rules){ 0 };
}

bool unit_rules_have_ids(const struct unit_rules *rules)
{
	for (size_t i = 0; i < rules->globs.count; i++)
		if (rules->globs.items[i].before_id)
			return true;
	return false;
}

/* The outermost match so far, as offsets into the name. */
struct match {
	size_t end;              /* SIZE_MAX while there is none. */
	size_t id_start, id_end; /* Equal if the glob has no `{id}`. */
};

/* Finds the leftmost, and then the longest, id in `leaf` with which the glob's last component matches. */
static bool find_id(const struct unit_glob *glob, const char *leaf, size_t *start, size_t *end)
{
	char before[NAME_COMPONENT_LIMIT + 1];

	for (*start = 0; leaf[*start] != '\0'; ++*start) {
		before[*start] = '\0';
		if (isalnum((unsigned char)leaf[*start]) && pattern_match(glob->before_id, before)) {
			for (*end = *start; isalnum((unsigned char)leaf[*end]);)
				++*end;
			for (; *end > *start; --*end)
				if (pattern_match(glob->after_id, leaf + *end))
					return true;
		}
		before[*start] = leaf[*start];
	}
	return false;
}

/* Replaces `match` if the glob matches a shorter start of the name. */
static void match_glob(const struct unit_glob *glob, const char *name, struct match *match)
{
	const char *rest = name_within(name, glob->top);
	glob_steps next = GLOB_FIRST_STEP;
	char leaf[NAME_COMPONENT_LIMIT + 1];

	if (!rest || strcmp(rest, ".") == 0)
		return;
	while (next && *rest != '\0') {
		size_t length = strcspn(rest, "/"), offset = (size_t)(rest - name), start = 0, end = 0;

		if (offset + length >= match->end || length > NAME_COMPONENT_LIMIT)
			return;
		*(char *)mempcpy(leaf, rest, length) = '\0';

		glob_steps matched = glob_match(&glob->steps, next, leaf);

		if (glob_is_complete(&glob->steps, matched) &&
		    (!glob->before_id || find_id(glob, leaf, &start, &end))) {
			*match = (struct match){ offset + length, offset + start, offset + end };
			return;
		}
		next = glob_inside(&glob->steps, matched);
		rest += length + (rest[length] == '/');
	}
}

static void match_literals(const struct table *literals, const char *name, struct match *match)
{
	for (const char *end = name; literals->count > 0 && *end != '\0';) {
		end = strchrnul(end + 1, '/');
		if (table_find_name(literals, name, (size_t)(end - name))) {
			match->end = (size_t)(end - name);
			return;
		}
	}
}

/* The length of the start of `name` that lies two components above `end`, with its final slash. */
static size_t grandparent_length(const char *name, size_t end)
{
	const char *parent_end = memrchr(name, '/', end);
	const char *slash = parent_end ? memrchr(name, '/', (size_t)(parent_end - name)) : NULL;

	return slash ? (size_t)(slash + 1 - name) : 0;
}

void unit_of(const struct unit_rules *rules, const char *name, struct unit *unit)
{
	struct match match = { .end = SIZE_MAX };
	char *end = unit->label;

	if (!rules->is_one_unit) {
		match_literals(&rules->literals, name, &match);
		for (size_t i = 0; i < rules->globs.count; i++)
			match_glob(&rules->globs.items[i], name, &match);
	}
	unit->is_matched = rules->is_one_unit || match.end != SIZE_MAX;
	unit->top_length = match.end != SIZE_MAX ? match.end : strnlen(name, NAME_LIMIT);
	if (rules->is_one_unit) {
		*end++ = '.';
	} else if (match.id_start == match.id_end) {
		end = mempcpy(end, name, unit->top_length);
	} else {
		end = mempcpy(end, name, grandparent_length(name, match.end));
		*end++ = '{';
		end = mempcpy(end, name + match.id_start, match.id_end - match.id_start);
		*end++ = '}';
	}
	*end = '\0';
	unit->label_length = (size_t)(end - unit->label);
}
