#include "store/identity/variables.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "cachepipe/base/text/textfile.h"

void variables_copy(struct strings *variables, const char *prefix)
{
	for (char **entry = environ; entry && *entry; entry++) {
		if (!text_starts_with(*entry, prefix) || !strchr(*entry, '='))
			continue;
		strings_add(variables, *entry);

		char *value = strchr(variables->items[variables->count - 1], '=') + 1;
		const char *trimmed = textfile_trim(textfile_start(value));

		memmove(value, trimmed, strlen(trimmed) + 1);
	}
}

const char *variables_get(const struct strings *variables, const char *name)
{
	size_t length = strlen(name);

	for (size_t i = 0; i < variables->count; i++) {
		const char *entry = variables->items[i];

		if (text_starts_with(entry, name) && entry[length] == '=' && entry[length + 1])
			return entry + length + 1;
	}
	return NULL;
}

/* A misspelt "true" must not let the request out, so only a clear no allows it. */
bool variables_forbid_metadata(void)
{
	static const char *const noes[] = { "", "0", "false", "no", "off" };
	const char *value = getenv("CACHEPIPE_NO_METADATA");

	for (size_t i = 0; value && i < COUNT_OF(noes); i++)
		if (strcasecmp(value, noes[i]) == 0)
			return false;
	return value != NULL;
}
