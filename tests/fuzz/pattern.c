/* The first line is a name, and each of the others a glob or a rule. */
#include "cachepipe/fs/path/pattern.h"

#include <fnmatch.h>

#include "cachepipe/base/name.h"
#include "fuzz.h"

static void try_glob(const char *glob, char *name)
{
	bool matches = pattern_match(glob, name);

	if (!pattern_is_glob(glob) && !strchr(glob, '\\'))
		require(matches == (strcmp(glob, name) == 0));

	char *quoted = pattern_quote(name, strlen(name));

	require(quoted && !pattern_is_glob(quoted) && pattern_match(quoted, name));
	free(quoted);

	/* The C library is a second opinion, on the forms that mean the same to both. */
	if (!strpbrk(glob, "[\\") && !strstr(glob, "**"))
		require(matches == (fnmatch(glob, name, FNM_PATHNAME) == 0));

	/* Pruning a walk must never lose a match. */
	for (char *slash = name; matches && (slash = strchr(slash, '/')); *slash++ = '/') {
		*slash = '\0';
		require(pattern_may_match_below(glob, name));
	}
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
