#include "restore/sink/verifier.h"

#include <string.h>

#include "cachepipe/archive/wire.h"

enum seen {
	SEEN_NOTHING,
	SEEN_DIRECTORY,
	SEEN_PARENT, /* A directory with something in it. */
	SEEN_LEAF,
};

static bool add_parents(struct verifier *verifier, const char *name, struct error *error)
{
	for (const char *end = strrchr(name, '/'); end; end = memrchr(name, '/', (size_t)(end - name))) {
		uint64_t *seen = table_at_name(&verifier->names, name, (size_t)(end - name));

		if (!seen)
			return fail_memory(error);
		if (*seen == SEEN_LEAF)
			return fail_damaged(error, "'%s' lies beneath a file or symlink", name);
		if (*seen == SEEN_PARENT)
			break;
		*seen = SEEN_PARENT;
	}
	return true;
}

static bool add_locked(struct verifier *verifier, const struct entry *entry, struct error *error)
{
	uint64_t *seen = table_at_name(&verifier->names, entry->name, strlen(entry->name));

	if (!seen || (entry->kind == ENTRY_HARDLINK && !strings_add(&verifier->link_targets, entry->link)))
		return fail_memory(error);
	if (*seen == SEEN_PARENT)
		return entry->kind == ENTRY_DIRECTORY ||
		       fail_damaged(error, "entries lie beneath '%s', which is a file or symlink",
				    entry->name);
	*seen = entry->kind == ENTRY_DIRECTORY ? SEEN_DIRECTORY : SEEN_LEAF;
	return add_parents(verifier, entry->name, error);
}

bool verifier_add(struct verifier *verifier, const struct entry *entry, struct error *error)
{
	pthread_mutex_lock(&verifier->lock);

	bool ok = add_locked(verifier, entry, error);

	pthread_mutex_unlock(&verifier->lock);
	return ok;
}

bool verifier_finish(struct verifier *verifier, struct error *error)
{
	for (size_t i = 0; i < verifier->link_targets.count; i++) {
		const char *target = verifier->link_targets.items[i];
		const uint64_t *seen = table_at_name(&verifier->names, target, strlen(target));

		if (!seen)
			return fail_memory(error);
		if (*seen != SEEN_LEAF)
			return fail_damaged(error, "it has a hard link to '%s', which is no file in it",
					    target);
	}
	return true;
}

void verifier_free(struct verifier *verifier)
{
	table_free(&verifier->names);
	strings_free(&verifier->link_targets);
}
