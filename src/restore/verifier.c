#include "restore/verifier.h"

#include <string.h>

#include "cachepipe/archive/wire.h"

enum seen {
	SEEN_NOTHING,
	SEEN_DIRECTORY,
	SEEN_PARENT, /* A directory with something in it. */
	SEEN_LEAF,
};

static bool add_parents(struct audit *audit, const char *name, struct error *error)
{
	for (const char *end = strrchr(name, '/'); end; end = memrchr(name, '/', (size_t)(end - name))) {
		uint64_t *seen = table_at_name(&audit->names, name, (size_t)(end - name));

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

static bool add_locked(struct audit *audit, const struct entry *entry, struct error *error)
{
	uint64_t *seen = table_at_name(&audit->names, entry->name, strlen(entry->name));

	if (!seen || (entry->kind == ENTRY_HARDLINK && !strings_add(&audit->link_targets, entry->link)))
		return fail_memory(error);
	if (*seen == SEEN_PARENT)
		return entry->kind == ENTRY_DIRECTORY ||
		       fail_damaged(error, "entries lie beneath '%s', which is a file or symlink",
				    entry->name);
	*seen = entry->kind == ENTRY_DIRECTORY ? SEEN_DIRECTORY : SEEN_LEAF;
	return add_parents(audit, entry->name, error);
}

bool audit_add(struct audit *audit, const struct entry *entry, struct error *error)
{
	pthread_mutex_lock(&audit->lock);

	bool ok = add_locked(audit, entry, error);

	pthread_mutex_unlock(&audit->lock);
	return ok;
}

bool audit_finish(struct audit *audit, struct error *error)
{
	for (size_t i = 0; i < audit->link_targets.count; i++) {
		const char *target = audit->link_targets.items[i];
		const uint64_t *seen = table_at_name(&audit->names, target, strlen(target));

		if (!seen)
			return fail_memory(error);
		if (*seen != SEEN_LEAF)
			return fail_damaged(error, "it has a hard link to '%s', which is no file in it",
					    target);
	}
	return true;
}

void audit_free(struct audit *audit)
{
	table_free(&audit->names);
	strings_free(&audit->link_targets);
}
