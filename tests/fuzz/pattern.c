/* The first line is a name, and each of the others a glob or a rule. */
#include "cachepipe/fs/path/pattern.h"

#include <fnmatch.h>
#include <wctype.h>

#include "cachepipe/base/name.h"
#include "cachepipe/fs/path/glob.h"
#include "fuzz.h"

/* The end of a class, such as "[:alpha:]", at `at`; or NULL. */
static const char *skip_class(const char *at)
{
	char name[16];
	int length = 0;

	if (*at != '[' || sscanf(at, "[:%15[a-z]:]%n", name, &length) != 1)
		return NULL;
	return length > 0 && wctype(name) ? at + length : NULL;
}

/* The end of a bracket expression whose meaning POSIX fixes, or NULL. */
static const char *skip_bracket(const char *at)
{
	at += 1 + (at[1] == '!' || at[1] == '^');
	do {
		const char *after_class = skip_class(at);

		if (after_class && *after_class != '-') {
			at = after_class;
			continue;
		}

		unsigned char ends[2] = { 0 };
		size_t count = 0;

		for (bool more = true; more; at += more) {
			if (*at == '[' && at[1] && strchr(":.=", at[1]))
				return NULL;
			at += *at == '\\';
			if (!*at || *at == '/')
				return NULL;
			ends[count++] = (unsigned char)*at++;
			more = count == 1 && at[0] == '-' && at[1] != ']';
		}
		if (count == 2 && ends[0] > ends[1])
			return NULL;
	} while (*at != ']');
	return at + 1;
}

/* The C library lacks `**`, and has its own way with what is malformed and with a quoted slash. */
static bool means_the_same_to_fnmatch(const char *at)
{
	while (at && *at) {
		if (text_starts_with(at, "**") || text_starts_with(at, "\\/") || strcmp(at, "\\") == 0)
			return false;
		at = *at == '[' ? skip_bracket(at) : at + 1 + (*at == '\\');
	}
	return at != NULL;
}

static void try_glob(const char *glob, char *name)
{
	bool matches = pattern_match(glob, name);

	if (!pattern_is_glob(glob) && !strchr(glob, '\\'))
		require(matches == (strcmp(glob, name) == 0));

	char *quoted = pattern_quote(name, strlen(name));

	require(quoted && !pattern_is_glob(quoted) && pattern_match(quoted, name));
	free(quoted);

	/* The C library is a second opinion, on the forms that mean the same to both. */
	if (means_the_same_to_fnmatch(glob))
		require(matches == (fnmatch(glob, name, FNM_PATHNAME) == 0));

	/* A walk must find the same, one component at a time. It is given no ".", nor a quoted slash. */
	struct glob steps = { 0 };
	struct error error;

	if (name_is_valid(glob) && name_is_valid(name) && strcmp(glob, ".") != 0 && !strpbrk(glob, "[\\") &&
	    glob_parse(&steps, glob, glob, &error)) {
		glob_steps next = GLOB_FIRST_STEP, matched = 0;
		char *copy = strdup(name);

		for (char *rest = copy; rest; next = glob_inside(&steps, matched))
			matched = glob_match(&steps, next, strsep(&rest, "/"));
		require(glob_is_complete(&steps, matched) == matches);
		free(copy);
	}
	glob_free(&steps);
}

static void try_rule(const char *line, const char *name)
{
	struct pattern_rules rules = { 0 };
	struct error error;

	require(pattern_rules_add(&rules, line, &error));

	bool ignored = pattern_rules_judge(&rules, name, true) == PATTERN_IGNORED;
	bool is_anchor = strcmp(name, ".") == 0 || name[name_anchor_length(name)] == '\0';

	if (!strpbrk(line, "#!/ \r"))
		require(ignored == (!is_anchor && pattern_match(line, name_leaf(name))));

	/* Asking about more of the directories above can only leave more out. */
	require(ignored <= pattern_rules_cover(&rules, name, strlen(name), true));
	require(pattern_rules_cover(&rules, name, strlen(name), true) <=
		pattern_rules_cover(&rules, name, 0, true));
	pattern_rules_free(&rules);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = fuzz_text(data, size);
	char *rest = text;
	char *name = strsep(&rest, "\n");

	while (rest && name_is_valid(name)) {
		const char *line = strsep(&rest, "\n");

		try_glob(line, name);
		try_rule(line, name);
	}
	free(text);
	return 0;
}
