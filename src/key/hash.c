#include "cachepipe/key/hash.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "cachepipe/base/digest.h"
#include "cachepipe/base/io.h"
#include "cachepipe/fs/path/pattern.h"
#include "cachepipe/fs/path/place.h"
#include "cachepipe/key/files.h"

#define SHORT_HASH_LENGTH 12
#define SKIPS_HINT " (** skips .git, node_modules and ignored directories)"

static bool digest_file(const char *path, const struct cancel *cancel, uint8_t digest[DIGEST_SIZE],
			struct error *error)
{
	/* It was a regular file a moment ago; should it be a FIFO by now, this still does not wait. */
	int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	uint8_t chunk[64 * KIB];
	struct digester digester;
	ssize_t size = 0;

	if (fd < 0)
		return fail_errno(error, "cannot read %s for the key", path);
	digester_begin(&digester);
	while (!cancel_raised(cancel) && (size = io_read(fd, chunk, sizeof(chunk))) > 0)
		digester_add(&digester, chunk, (size_t)size);

	bool ok = size >= 0 || fail_errno(error, "cannot read %s for the key", path);

	io_close(fd);
	return digester_end(&digester, digest, error) && ok && cancel_check(cancel, error);
}

static bool add_file(struct digester *list, const char *name, const char *directory,
		     const struct key_context *context, struct error *error)
{
	char *path = key_files_path(name, directory, error);
	uint8_t digest[DIGEST_SIZE];
	char hex[2 * DIGEST_SIZE + 1];
	bool ok = path && digest_file(path, context->cancel, digest, error);

	if (ok) {
		digest_hex(digest, sizeof(digest), hex);
		warning(context->details, "Hashed %s  %s", hex, name);
		digester_add(list, hex, strlen(hex));
		digester_add(list, "  ", 2);
		digester_add(list, name, strlen(name) + 1);
	}
	free(path);
	return ok;
}

static int compare_names(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

/* Sorts the names, and drops the repeated and the unwanted. */
static void sift(struct strings *names, const struct pattern_rules *rules)
{
	size_t kept = 0;

	if (names->count > 1)
		qsort(names->items, names->count, sizeof(char *), compare_names);
	for (size_t i = 0; i < names->count; i++) {
		char *name = names->items[i];

		if ((kept > 0 && strcmp(name, names->items[kept - 1]) == 0) ||
		    pattern_rules_cover(rules, name, 0, false))
			free(name);
		else
			names->items[kept++] = name;
	}
	names->count = kept;
}

static bool fail_no_match(const struct strings *globs, const char *directory, struct error *error)
{
	CLEANUP(buffer_free) struct buffer list = { 0 };

	for (size_t i = 0; i < globs->count; i++)
		buffer_printf(&list, "%s%s", i ? "," : "", globs->items[i]);
	return fail(error, ERROR_USAGE, "{hash:%s} matches no file in %s%s", buffer_text(&list), directory,
		    strstr(buffer_text(&list), "**") ? SKIPS_HINT : "");
}

/* Adds `glob` to `unmatched` if it finds nothing. */
static bool find_glob(const char *glob, const struct places *places, const struct key_context *context,
		      struct strings *names, struct strings *unmatched, struct error *error)
{
	AUTO_FREE char *portable = places_portable(places, glob);
	size_t before = names->count;

	if (!key_files_find(portable, places->work.resolved, context, names, error))
		return false;
	if (names->count == before)
		strings_add(unmatched, glob);
	return true;
}

static bool add_rule(struct pattern_rules *rules, const char *typed, const struct places *places,
		     struct error *error)
{
	AUTO_FREE char *portable = places_portable(places, typed);
	AUTO_FREE char *line = text_printf("%s%s", typed[0] == portable[0] ? "" : "/", portable);

	return pattern_rules_add(rules, line, error);
}

static bool find_files(const struct strings *globs, bool optional, const struct places *places,
		       const struct key_context *context, struct strings *names, struct error *error)
{
	struct pattern_rules rules = { 0 };
	struct strings unmatched = { 0 };
	bool ok = true;

	for (size_t i = 0; ok && i < globs->count; i++) {
		const char *glob = globs->items[i];

		ok = *glob == '!' ? add_rule(&rules, glob + 1, places, error)
				  : find_glob(glob, places, context, names, &unmatched, error);
	}
	sift(names, &rules);
	if (ok && !optional && names->count == 0)
		ok = fail_no_match(globs, places->work.resolved, error);
	for (size_t i = 0; ok && !optional && i < unmatched.count; i++)
		warning(context->warnings, "the glob '%s' in {hash:...} matches no file in %s%s",
			unmatched.items[i], places->work.resolved,
			strstr(unmatched.items[i], "**") ? SKIPS_HINT : "");
	strings_free(&unmatched);
	pattern_rules_free(&rules);
	return ok;
}

/* Ends the digester, whatever the result, and gives the first `length` digits. */
static bool finish(struct digester *digester, size_t length, char *hash, struct error *error)
{
	uint8_t digest[DIGEST_SIZE];

	if (!digester_end(digester, digest, error))
		return false;
	digest_hex(digest, length / 2, hash);
	return true;
}

bool key_list_files(const struct strings *globs, const struct places *places,
		    const struct key_context *context, struct strings *names, struct error *error)
{
	return find_files(globs, true, places, context, names, error);
}

bool key_hash_files(const struct strings *globs, bool optional, const struct key_context *context,
		    char hash[KEY_HASH_LENGTH + 1], struct error *error)
{
	struct places places;
	struct strings names = { 0 };
	struct digester list;
	bool ok = places_find(&places, context->directory, error) &&
		  find_files(globs, optional, &places, context, &names, error);

	digester_begin(&list);
	for (size_t i = 0; ok && i < names.count; i++)
		ok = add_file(&list, names.items[i], places.work.resolved, context, error);
	ok = finish(&list, KEY_HASH_LENGTH, hash, error) && ok;
	if (names.count == 0)
		memcpy(hash, "none", sizeof("none"));
	strings_free(&names);
	places_free(&places);
	return ok;
}

static bool add_path_name(const struct places *places, const char *typed, struct strings *names,
			  struct error *error)
{
	CLEANUP(strings_free) struct strings spellings = { 0 };

	if (!places_names(places, typed, &spellings, error))
		return false;
	strings_add(names, spellings.items[0]);
	return true;
}

bool key_hash_paths(const struct key_context *context, char hash[KEY_HASH_LENGTH + 1], struct error *error)
{
	struct places places;
	struct strings names = { 0 };
	struct digester list;
	bool ok = places_find(&places, context->directory, error);

	for (size_t i = 0; ok && i < context->paths->count; i++)
		ok = add_path_name(&places, context->paths->items[i], &names, error);
	sift(&names, &(struct pattern_rules){ 0 });
	digester_begin(&list);
	for (size_t i = 0; i < names.count; i++)
		digester_add(&list, names.items[i], strlen(names.items[i]) + 1);
	ok = finish(&list, SHORT_HASH_LENGTH, hash, error) && ok;
	strings_free(&names);
	places_free(&places);
	return ok;
}

bool key_hash_workspace(const struct key_context *context, char hash[KEY_HASH_LENGTH + 1],
			struct error *error)
{
	struct places places;
	uint8_t digest[DIGEST_SIZE];
	bool ok = places_find(&places, context->directory, error) &&
		  digest_of(places.work.resolved, strlen(places.work.resolved), digest, error);

	if (ok)
		digest_hex(digest, SHORT_HASH_LENGTH / 2, hash);
	places_free(&places);
	return ok;
}
