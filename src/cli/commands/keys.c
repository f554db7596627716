#include "cli/commands/keys.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/base/escape.h"
#include "cachepipe/base/units.h"
#include "cachepipe/command/catalog.h"
#include "cachepipe/command/prune.h"
#include "cachepipe/key/key.h"
#include "cli/output/log.h"
#include "cli/output/outcome.h"
#include "cli/output/record.h"

static int conclude(struct session *session, bool ok, const struct error *error)
{
	if (!ok)
		return session_fail(session, session->options->command, error);

	struct summary_totals io = summary_take(&session->summary);

	outcome_log_io(&io);
	return STATUS_DONE;
}

int keys_print(struct session *session)
{
	if (!session->json.is_stdout)
		puts(session->job.key);
	output_json(&session->json, json_pack("{so}", "key", escape_json(session->job.key)));
	return STATUS_DONE;
}

static char *expand_prefix(const struct session *session, struct error *error)
{
	const struct strings *arguments = &session->options->arguments;

	return catalog_prefix(&session->job, arguments->count ? arguments->items[0] : "", error);
}

int keys_list(struct session *session)
{
	struct store_listing listing = { 0 };
	struct error error;
	char *prefix = expand_prefix(session, &error);
	bool ok = prefix && catalog_list(&session->job, prefix, &listing, &error);

	for (size_t i = 0; ok && !session->json.is_stdout && i < listing.count; i++) {
		const struct store_object *object = &listing.items[i];

		printf("%s  %11s  ", record_time(object->modified / SECOND).text,
		       units_size(object->size).text);
		escape_print(stdout, object->key);
		putchar('\n');
	}
	if (ok && session->json.file)
		output_json(&session->json, record_listing(&listing));
	store_listing_free(&listing);
	free(prefix);
	return conclude(session, ok, &error);
}

/* Makes `job` stand for one KEY of `rm`: in the session's store, unless it is the URL of an object. */
static bool aim(const struct session *session, const char *argument, struct job *job, struct error *error)
{
	struct address address = { .key = argument, .config = &session->config };

	*job = session->job;
	if (key_is_location(argument) && !address_open(job, &address, error))
		return false;
	return address_expand(job, &address, error);
}

static void release(const struct session *session, struct job *job)
{
	if (job->store == session->job.store)
		job->store = NULL;
	address_close(job);
}

static bool remove_key(const struct job *job, json_t **records, struct error *error)
{
	const char *key = store_has(job->store, STORE_ONE_OBJECT) ? "the archive" : job->key;
	bool found = false;

	if (job->read_only)
		log_warning("not removing %s from %s: the store is read-only (--read-only)", key,
			    store_name(job->store));
	else if (!catalog_remove(job, &found, error))
		return false;
	else if (found)
		log_info("Removed %s from %s", key, store_name(job->store));
	else
		log_info("Nothing to remove: %s is not in %s", key, store_name(job->store));
	record_append(records, json_pack("{so sb}", "key", escape_json(job->key), "removed", found));
	return true;
}

int keys_remove(struct session *session)
{
	const struct strings *keys = &session->options->arguments;
	struct job *jobs = calloc(keys->count, sizeof(*jobs));
	json_t *records = json_array();
	struct error error;
	bool ok = jobs || fail_memory(&error);
	size_t aimed = 0;

	/* A bad last key must stop the first from being removed. */
	for (; ok && aimed < keys->count; aimed++)
		ok = aim(session, keys->items[aimed], &jobs[aimed], &error);
	for (size_t i = 0; i < aimed; i++) {
		ok = ok && remove_key(&jobs[i], &records, &error);
		release(session, &jobs[i]);
	}
	free(jobs);
	if (ok)
		output_json(&session->json, records);
	else
		json_decref(records);
	return conclude(session, ok, &error);
}

static void log_removals(const char *verb, const struct pruning *pruning)
{
	for (size_t i = 0; i < pruning->removed.count; i++) {
		const struct store_object *object = &pruning->removed.items[i];

		log_info("%s %s (%s, saved %s)", verb, object->key, units_size(object->size).text,
			 record_time(object->modified / SECOND).text);
	}
	for (size_t i = 0; i < pruning->swept.count; i++)
		log_info("%s %s", verb, pruning->swept.items[i]);
}

static void log_totals(const char *verb, const struct store *store, const struct pruning *pruning)
{
	size_t count = pruning->removed.count;

	log_info("%s %zu %s (%s) from %s, leaving %" PRIu64 " (%s)", verb, count,
		 count == 1 ? "archive" : "archives", units_size(pruning->removed_bytes).text,
		 store_name(store), pruning->kept, units_size(pruning->kept_bytes).text);
	if (pruning->foreign > 0)
		log_info("Left alone %" PRIu64 " that cachepipe did not save", pruning->foreign);
}

int keys_prune(struct session *session)
{
	const struct options *options = session->options;
	struct error error;
	char *prefix = expand_prefix(session, &error);
	struct prune_rules rules = { .prefix = prefix,
				     .older_than = options->older_than,
				     .max_size = options->max_size,
				     .dry_run = options->dry_run || options->read_only };
	const char *verb = rules.dry_run ? "Would remove" : "Removed";
	struct pruning pruning = { 0 };

	if (options->read_only && !options->dry_run)
		log_warning("removing nothing: the store is read-only (--read-only)");

	bool ok = prefix && prune(&session->job, &rules, &pruning, &error);

	log_removals(verb, &pruning);
	if (ok)
		log_totals(verb, session->job.store, &pruning);
	if (ok && session->json.file)
		output_json(&session->json, record_listing(&pruning.removed));
	prune_free(&pruning);
	free(prefix);
	return conclude(session, ok, &error);
}
