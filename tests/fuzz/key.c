/* Key templates, with globs against the working directory; and the names that keys have in a store. */
#include "cachepipe/key/key.h"
#include "fuzz.h"
#include "store/naming.h"

/* A glob may start at the root or climb, and would then walk the whole machine. */
static bool may_leave_directory(const char *template)
{
	const char *globs = strstr(template, "{hash");

	for (const char *at = globs; at && (at = strpbrk(at + 1, ":,"));)
		if (at[1 + strspn(at + 1, " \t\n\v\f\r\\")] == '/')
			return true;
	return globs &&
	       (strstr(globs, "..") || strstr(globs, ".\\.") || strstr(globs, "\\/") || strchr(globs, '~'));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct cancel cancel = { .lock = PTHREAD_MUTEX_INITIALIZER };
	char *text = fuzz_text(data, size);
	char decoded[KEY_LIMIT + 1];
	struct object_name name;
	struct key_context context = { .directory = ".", .cancel = &cancel };
	struct error error;
	char *key = may_leave_directory(text) ? NULL : key_expand(text, &context, &error);

	if (key) {
		require(strpbrk(text, "{}") || strcmp(key, text) == 0);
		require(naming_encode(key, &name, &error) && naming_decode(name.text, decoded));
		require(strcmp(decoded, key) == 0);
	}
	if (naming_decode(text, decoded))
		require(naming_encode(decoded, &name, &error) && strcmp(name.text, text) == 0);
	key_context_free(&context);
	free(key);
	free(text);
	return 0;
}
