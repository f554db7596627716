#include "cli/commands/keys.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/base/text/escape.h"
#include "cachepipe/base/text/units.h"
#include "cachepipe/command/catalog.h"
#include "cachepipe/command/du.h"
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
		puts(session->cache.key);
	output_json(&session->json, json_pack("{so}", "key", escape_json(session->cache.key)));
	return STATUS_DONE;
}

static char *expand_prefix(const struct session *session, struct error *error)
{
	const struct strings *arguments = &session->options->arguments;

	return catalog_prefix(&session->agent, arguments->count ? arguments->items[0] : "", error);
}

static const char *plural(uint64_t count)
{
	return count == 1 ? "" : "s";
}

static void append_row(const struct session *session, json_t **rows, const struct store *store,
		       const struct store_object *object)
{
	if (session->json.file)
		record_append(rows,
			      record_object(object, session->options->recursive ? store_name(store) : NULL));
}

static void print_row(const struct session *session, const struct store *store,
		      const struct store_object *object)
{
	printf("%s  %11s  ", record_time(object->modified / SECOND).text, units_size(object->size).text);
	if (session->options->recursive) {
		escape_print(stdout, store_name(store));
		fputs("  ", stdout);
	}
	escape_print(stdout, object->key);
	putchar('\n');
}

static void log_passed_over(const struct session *session, const struct catalog *catalog)
{
	if (catalog->passed_over > 0)
		log_info("Passed over %zu nested store%s in %s (use --recursive)", catalog->passed_over,
			 plural(catalog->passed_over), store_name(session->agent.store));
}

static void log_encrypted(const struct catalog *catalog)
{
	if (catalog_has_encrypted(catalog))
		log_info("Passed over the encrypted caches in %s (use --encrypt-key)", catalog->name);
}

static void show_catalog(struct session *session, const struct catalog *catalog)
{
	json_t *rows = json_array();
	struct tally packs = catalog_packs(catalog);

	for (const struct listed_store *listed = catalog->items; listed < catalog->items + catalog->count;
	     listed++) {
		for (size_t i = 0; i < listed->keys.count; i++) {
			if (!session->json.is_stdout)
				print_row(session, listed->store, &listed->keys.items[i]);
			append_row(session, &rows, listed->store, &listed->keys.items[i]);
		}
	}
	output_json(&session->json, rows);

	/* In a log that takes both streams, the totals follow the rows. */
	(void)fflush(stdout);
	if (packs.count > 0)
		log_info("Incremental caches share %" PRIu64 " pack%s (%s) besides", packs.count,
			 plural(packs.count), units_size(packs.bytes).text);
	log_passed_over(session, catalog);
	log_encrypted(catalog);
}

int keys_list(struct session *session)
{
	struct catalog catalog = { 0 };
	struct error error;
	char *prefix = expand_prefix(session, &error);
	struct catalog_request request = { .prefix = prefix,
					   .recursive = session->options->recursive,
					   .wants_packs = true };
	bool ok = prefix && catalog_list(&session->agent, &request, &catalog, &error) &&
		  catalog_check_whole(&catalog, &error);

	if (ok)
		show_catalog(session, &catalog);
	catalog_free(&catalog);
	free(prefix);
	return conclude(session, ok, &error);
}

static json_t *describe_cache(const struct du_row *row, bool names_store)
{
	json_t *record = json_pack("{so sI sI sI ss ss}", "name", escape_json(row->name), "keys",
				   (json_int_t)row->keys, "stored_bytes", (json_int_t)row->stored_bytes,
				   "restore_bytes", (json_int_t)row->restore_bytes, "saved",
				   record_time(row->saved / SECOND).text, "used",
				   record_time(row->used / SECOND).text);

	if (!names_store || json_object_set_new(record, "store", escape_json(store_name(row->store))) == 0)
		return record;
	json_decref(record);
	return NULL;
}

static void print_cache(const struct du_row *row, bool names_store)
{
	printf("%5" PRIu64 "  %11s  %11s  %s  %s  ", row->keys, units_size(row->stored_bytes).text,
	       units_size(row->restore_bytes).text, record_time(row->saved / SECOND).text,
	       record_time(row->used / SECOND).text);
	if (names_store) {
		escape_print(stdout, store_name(row->store));
		fputs("  ", stdout);
	}
	escape_print(stdout, row->name);
	putchar('\n');
}

static void log_packs(const struct tally *packs, const char *which)
{
	if (packs->count > 0)
		log_info("Besides, %" PRIu64 " pack%s (%s) %s", packs->count, plural(packs->count),
			 units_size(packs->bytes).text, which);
}

static void show_caches(struct session *session, const struct du *du)
{
	bool names_stores = session->options->recursive;
	json_t *rows = json_array();
	uint64_t total = du->shared_packs.bytes;

	if (!session->json.is_stdout && du->count > 0)
		printf("%5s  %11s  %11s  %-20s  %-20s  %sCACHE\n", "KEYS", "STORED", "RESTORE", "SAVED",
		       "USED", names_stores ? "STORE  " : "");
	for (size_t i = 0; i < du->count; i++) {
		if (!session->json.is_stdout)
			print_cache(&du->items[i], names_stores);
		if (session->json.file)
			record_append(&rows, describe_cache(&du->items[i], names_stores));
		total += du->items[i].stored_bytes;
	}
	output_json(&session->json, rows);
	(void)fflush(stdout);
	log_packs(&du->shared_packs, "that several caches share");
	log_info("%zu cache%s, %s in all", du->count, plural(du->count), units_size(total).text);
	log_packs(&du->unnamed_packs, "that no key needs, which prune removes once a day old");
	log_passed_over(session, &du->catalog);
	log_encrypted(&du->catalog);
}

int keys_measure(struct session *session)
{
	struct du du = { 0 };
	struct error error;
	char *prefix = expand_prefix(session, &error);
	bool ok = prefix && du_measure(&session->agent, prefix, session->options->recursive, &du, &error);

	if (ok)
		show_caches(session, &du);
	du_free(&du);
	free(prefix);
	return conclude(session, ok, &error);
}

/* Makes `job` stand for one KEY of `rm`: in the session's store, unless it is the URL of an object. */
/* What one argument of `rm` names. An object's URL brings its own store, and so needs an agent of its own. */
struct target {
	struct agent agent;
	struct cache cache;
};

static bool find_target(const struct session *session, const char *argument, struct target *target,
			struct error *error)
{
	struct address address = { .key = argument, .config = &session->config };

	target->agent = session->agent;
	if (store_is_location(argument) && !address_open(&target->agent, &address, error))
		return false;
	return address_expand(&target->agent, &target->cache, &address, error);
}

static void close_target(const struct session *session, struct target *target)
{
	if (target->agent.store == session->agent.store)
		target->agent.store = NULL;
	address_close(&target->agent, &target->cache);
}

static bool remove_key(const struct target *target, json_t **records, struct error *error)
{
	const struct agent *agent = &target->agent;
	const char *key = store_has(agent->store, STORE_ONE_OBJECT) ? "the archive" : target->cache.key;
	bool found = false;

	if (agent->read_only)
		log_warning("not removing %s from %s: the store is read-only (--read-only)", key,
			    store_name(agent->store));
	else if (!catalog_remove(agent, target->cache.key, &found, error))
		return false;
	else if (found)
		log_info("Removed %s from %s", key, store_name(agent->store));
	else
		log_info("Nothing to remove: %s is not in %s", key, store_name(agent->store));
	record_append(records, json_pack("{so sb}", "key", escape_json(target->cache.key), "removed", found));
	return true;
}

int keys_remove(struct session *session)
{
	const struct strings *keys = &session->options->arguments;
	struct target *targets = memory_new(keys->count, sizeof(*targets));
	json_t *records = json_array();
	struct error error;
	bool ok = true;
	size_t found = 0;

	/* A bad last key must stop the first from being removed. */
	for (; ok && found < keys->count; found++)
		ok = find_target(session, keys->items[found], &targets[found], &error);
	for (size_t i = 0; i < found; i++) {
		ok = ok && remove_key(&targets[i], &records, &error);
		close_target(session, &targets[i]);
	}
	free(targets);
	if (ok)
		output_json(&session->json, records);
	else
		json_decref(records);
	return conclude(session, ok, &error);
}

static void log_removals(const char *verb, const struct pruning *pruning, bool names_stores)
{
	const struct tally *packs = &pruning->removed_packs;

	for (size_t i = 0; i < pruning->removed.count; i++) {
		const struct store_object *object = pruning->removed.items[i].object;
		const struct store *store = pruning->removed.items[i].store;
		bool names_store = names_stores || store_is_encrypted(store);

		log_info("%s %s (%s, saved %s)%s%s", verb, object->key, units_size(object->size).text,
			 record_time(object->modified / SECOND).text, names_store ? " from " : "",
			 names_store ? store_name(store) : "");
	}
	for (size_t i = 0; i < pruning->swept.count; i++)
		log_info("%s %s", verb, pruning->swept.items[i]);
	if (packs->count > 0 || pruning->kept_packs.count > 0)
		log_info("%s %" PRIu64 " pack%s (%s), leaving %" PRIu64 " (%s)", verb, packs->count,
			 plural(packs->count), units_size(packs->bytes).text, pruning->kept_packs.count,
			 units_size(pruning->kept_packs.bytes).text);
}

static void show_pruning(struct session *session, const char *verb, const struct pruning *pruning)
{
	const struct tally *young = &pruning->young_packs;
	size_t count = pruning->removed.count;
	json_t *rows = json_array();

	log_info("%s %zu archive%s (%s) from %s, leaving %" PRIu64 " (%s)", verb, count, plural(count),
		 units_size(pruning->removed_bytes).text, store_name(store_in_clear(session->agent.store)),
		 pruning->kept.count, units_size(pruning->kept.bytes).text);
	if (pruning->foreign > 0)
		log_info("Left alone %" PRIu64 " that cachepipe did not save", pruning->foreign);
	if (young->count > 0)
		log_info("Left %" PRIu64
			 " pack%s (%s) that no key needs, until a day old: a save may be running",
			 young->count, plural(young->count), units_size(young->bytes).text);
	if (pruning->kept_others.count > 0)
		log_info("Left %" PRIu64
			 " store%s (%s) encrypted for a key that was not given: such a store goes only "
			 "as a whole, by age",
			 pruning->kept_others.count, plural(pruning->kept_others.count),
			 units_size(pruning->kept_others.bytes).text);
	log_passed_over(session, &pruning->catalog);
	for (size_t i = 0; i < count; i++)
		append_row(session, &rows, pruning->removed.items[i].store, pruning->removed.items[i].object);
	output_json(&session->json, rows);
}

int keys_prune(struct session *session)
{
	const struct options *options = session->options;
	struct error error;
	char *prefix = expand_prefix(session, &error);
	struct prune_rules rules = { .prefix = prefix,
				     .older_than = options->older_than,
				     .max_size = options->max_size,
				     .unused_for = options->unused_for,
				     .keep_newest = options->keep_newest,
				     .per_cache = options->per_cache,
				     .recursive = options->recursive,
				     .dry_run = options->dry_run || options->read_only };
	const char *verb = rules.dry_run ? "Would remove" : "Removed";
	struct pruning pruning = { 0 };

	if (options->read_only && !options->dry_run)
		log_warning("removing nothing: the store is read-only (--read-only)");

	bool ok = prefix && prune(&session->agent, &rules, &pruning, &error);

	log_removals(verb, &pruning, rules.recursive);
	if (ok)
		show_pruning(session, verb, &pruning);
	prune_free(&pruning);
	free(prefix);
	return conclude(session, ok, &error);
}
