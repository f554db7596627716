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

	if (!seen)
		return fail_memory(error);
	if (entry->kind == ENTRY_HARDLINK)
		strings_add(&verifier->link_targets, entry->link);
	if (*seen == SEEN_PARENT)
		return entry->kind == ENTRY_DIRECTORY ||
		       fail_damaged(error, "entries lie beneath '%s', which is a file or symlink",
				    entry->name);
	*seen = entry->kind == ENTRY_DIRECTORY ? SEEN_DIRECTORY : SEEN_LEAF;
	return add_parents(verifier, entry->name, error);
}

bool verifier_take(struct sink *sink, struct sink_worker *worker, const struct payload *payload,
		   struct error *error)
{
	struct verifier *verifier = (struct verifier *)sink;

	if (payload->kind == PAYLOAD_NEXT_PIECE)
		return true;
	pthread_mutex_lock(&verifier->lock);

	bool ok = add_locked(verifier, &payload->entry, error);

	pthread_mutex_unlock(&verifier->lock);
	return ok && reading_count(sink->reading, &worker->tally, &payload->entry, error);
}

bool verifier_take_foreign(struct sink *sink, struct sink_worker *worker, const struct entry *entry,
			   struct tar_reader *tar, struct error *error)
{
	(void)tar;
	return verifier_take(sink, worker, &(struct payload){ .entry = *entry }, error);
}

bool verifier_finish(struct sink *sink, struct error *error)
{
	struct verifier *verifier = (struct verifier *)sink;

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

void verifier_close(struct sink *sink)
{
	struct verifier *verifier = (struct verifier *)sink;

	table_free(&verifier->names);
	strings_free(&verifier->link_targets);
}

static bool verifier_choose(struct sink *sink, enum sink_need *need, struct error *error)
{
	(void)error;
	*need = ((const struct verifier *)sink)->need;
	return true;
}

struct verifier verifier_sink(void)
{
	static const struct sink_type type = {
		.stage = STAGE_CODEC,
		.checks_all = true,
		.open = sink_do_nothing,
		.choose = verifier_choose,
		.prepare = sink_do_nothing,
		.wants = sink_wants_all,
		.volume_of = sink_one_volume,
		.take = verifier_take,
		.begin_foreign = sink_do_nothing,
		.take_foreign = verifier_take_foreign,
		.end_foreign = sink_do_nothing,
		.finish = verifier_finish,
		.close = verifier_close,
	};

	return (struct verifier){ .sink.type = &type,
				  .need = SINK_NEEDS_ALL,
				  .lock = PTHREAD_MUTEX_INITIALIZER };
}

struct verifier verifier_of_index(void)
{
	struct verifier verifier = verifier_sink();

	verifier.need = SINK_NEEDS_INDEX;
	return verifier;
}
