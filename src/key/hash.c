#include "key/hash.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "cachepipe/base/digest.h"
#include "cachepipe/base/io.h"
#include "cachepipe/fs/path/pattern.h"
#include "cachepipe/fs/path/place.h"
#include "key/files.h"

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
		     const struct cancel *cancel, struct error *error)
{
	char *path = key_files_path(name, directory, error);
	uint8_t digest[DIGEST_SIZE];
	char hex[2 * DIGEST_SIZE + 1];
	bool ok = path && digest_file(path, cancel, digest, error);

	if (ok) {
		digest_hex(digest, sizeof(digest), hex);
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
	struct buffer list = { 0 };
	bool ok = true;

	for (size_t i = 0; ok && i < globs->count; i++)
		ok = buffer_printf(&list, "%s%s", i ? "," : "", globs->items[i]);
	if (ok)
		error_set(error, ERROR_USAGE, "{hash:%s} matches no file in %s%s", buffer_text(&list),
			  directory,
			  strstr(buffer_text(&list), "**")
				  ? " (** skips .git, node_modules and ignored directories)"
				  : "");
	buffer_free(&list);
	return ok ? false : fail_memory(error);
}

static bool find_glob(const char *glob, const struct places *places, const struct cancel *cancel,
		      struct strings *names, struct error *error)
{
	char *portable = places_portable(places, glob);
	bool ok = portable ? key_files_find(portable, places->work.resolved, cancel, names, error)
			   : fail_memory(error);

	free(portable);
	return ok;
}

static bool add_rule(struct pattern_rules *rules, const char *typed, const struct places *places,
		     struct error *error)
{
	char *portable = places_portable(places, typed);
	char *line = portable ? text_printf("%s%s", typed[0] == portable[0] ? "" : "/", portable) : NULL;
	bool ok = line ? pattern_rules_add(rules, line, error) : fail_memory(error);

	free(line);
	free(portable);
	return ok;
}

static bool find_files(const struct strings *globs, const struct places *places, const struct cancel *cancel,
		       struct strings *names, struct error *error)
{
	struct pattern_rules rules = { 0 };
	bool ok = true;

	for (size_t i = 0; ok && i < globs->count; i++) {
		const char *glob = globs->items[i];

		ok = *glob == '!' ? add_rule(&rules, glob + 1, places, error)
				  : find_glob(glob, places, cancel, names, error);
	}
	sift(names, &rules);
	pattern_rules_free(&rules);
	return ok && (names->count > 0 || fail_no_match(globs, places->work.resolved, error));
}

bool key_hash(const struct strings *globs, const char *directory, const struct cancel *cancel,
	      char hash[KEY_HASH_LENGTH + 1], struct error *error)
{
	struct places places;
	struct strings names = { 0 };
	struct digester list;
	uint8_t digest[DIGEST_SIZE];

	digester_begin(&list);

	bool ok = places_find(&places, directory, error) && find_files(globs, &places, cancel, &names, error);

	for (size_t i = 0; ok && i < names.count; i++)
		ok = add_file(&list, names.items[i], places.work.resolved, cancel, error);
	ok = digester_end(&list, digest, error) && ok;
	if (ok)
		digest_hex(digest, KEY_HASH_LENGTH / 2, hash);
	strings_free(&names);
	places_free(&places);
	return ok;
}
