/*
 * The steps of a job pass each cache's key on through a *note* in the state directory. Its name is a digest
 * of what tells one job from another. Where the CI numbers its runs, that is the number. Elsewhere a job
 * lasts for as long as the same commit stays checked out, and a save closes the note of its restore.
 */
#include "cachepipe/project/steps.h"

#include <string.h>

#include "cachepipe/base/io.h"
#include "cachepipe/base/text/units.h"
#include "cachepipe/job/state_file.h"
#include "project/built_in/built_in.h"
#include "project/facts.h"

#define FOLDER "steps"
#define NAME_DIGITS 32

/* A note has these in this order, each as a part: the flags, the texts, and then each list. */
struct flags {
	struct step_notes notes;
	bool reads_system, paths_are_optional, is_one_unit, is_nested;
};

enum text {
	TEXT_KEY,
	TEXT_FACTS,
	TEXT_COMMIT,
	TEXT_COUNT,
};

static const size_t noted_lists[] = {
	offsetof(struct planned, fallbacks), offsetof(struct planned, parent_prefixes),
	offsetof(struct planned, paths),     offsetof(struct planned, excludes),
	offsetof(struct planned, units),     offsetof(struct planned, sources),
	offsetof(struct planned, files),     offsetof(struct planned, credential_files),
};

#define PART_COUNT (2 + COUNT_OF(noted_lists))

static struct strings *noted_list(const struct planned *cache, size_t index)
{
	return (struct strings *)((char *)cache + noted_lists[index]);
}

/* Git writes HEAD anew for each clone and each checkout, so a kept workspace's next job differs too. */
static char *describe_checkout(const struct planner *planner)
{
	const struct revision *revision = &planner->plan->revision;

	return text_printf("%s %s %jd", revision->commit ? revision->commit : "", revision->branch.token,
			   (intmax_t)stale_checkout_time(planner));
}

static void name_note(const struct planner *planner, const struct planned *cache, char name[NAME_DIGITS + 1])
{
	const struct plan *plan = planner->plan;
	AUTO_FREE char *job =
		plan->revision.job_id ? text_copy(plan->revision.job_id) : describe_checkout(planner);
	json_auto_t *facts = facts_new();

	facts_add_text(facts, "job", job, false);
	facts_add_text(facts, "variant", plan->variant ? plan->variant : "", false);
	facts_add_text(facts, "directory", planner->places.work.resolved, false);
	facts_add_text(facts, "file", planner->request.config ? planner->request.config : "", false);
	facts_add_text(facts, "cache", cache->name, false);
	facts_add_text(facts, "kind", plan_kinds[cache->kind], false);
	facts_digest(facts, NAME_DIGITS, name);
}

static void encode_list(const struct strings *list, struct buffer *part)
{
	for (size_t i = 0; i < list->count; i++)
		buffer_add(part, list->items[i], strlen(list->items[i]) + 1);
}

static void decode_list(const struct buffer *part, struct strings *list)
{
	strings_free(list);
	for (size_t at = 0; at < part->size; at += strlen(list->items[list->count - 1]) + 1)
		*array_add(list) = text_copy_part((const char *)part->data + at, part->size - at);
}

void steps_remember(const struct plan *plan, const struct planned *cache)
{
	struct flags flags = { cache->notes, cache->reads_system, cache->paths_are_optional,
			       cache->is_one_unit, cache->is_nested };
	char *texts[TEXT_COUNT] = { cache->key, cache->facts, cache->commit };
	struct buffer parts[PART_COUNT] = { { .data = (uint8_t *)&flags, .size = sizeof(flags) } };
	char name[NAME_DIGITS + 1];

	encode_list(&(struct strings){ .items = texts, .count = TEXT_COUNT }, &parts[1]);
	for (size_t i = 0; i < COUNT_OF(noted_lists); i++)
		encode_list(noted_list(cache, i), &parts[2 + i]);
	name_note(plan->planner, cache, name);
	state_file_write(plan->planner->request.agent, FOLDER, name, parts, PART_COUNT);
	for (size_t i = 1; i < PART_COUNT; i++)
		buffer_free(&parts[i]);
}

static void replace_text(char **text, const char *replacement)
{
	free(*text);
	*text = text_copy(replacement);
}

enum wanted_note {
	NOTE_ANY,
	NOTE_OPEN,     /* Its save is still to come. */
	NOTE_SAME_KEY, /* Its key is the one that the cache has now. */
};

/* Takes over what the cache's note says. False, with nothing changed, if it has no note that will do. */
static bool recall(const struct planner *planner, struct planned *cache, enum wanted_note wanted)
{
	struct buffer parts[PART_COUNT] = { { 0 } };
	CLEANUP(strings_free) struct strings texts = { 0 };
	struct flags flags;
	char name[NAME_DIGITS + 1];

	name_note(planner, cache, name);

	int fd = state_file_open(planner->request.agent, FOLDER, name);
	bool ok = fd >= 0;

	for (size_t i = 0; ok && i < PART_COUNT; i++)
		ok = state_file_read_part(fd, &parts[i]);
	io_close(fd);
	decode_list(&parts[1], &texts);
	ok = ok && parts[0].size == sizeof(flags) && texts.count == TEXT_COUNT;
	if (ok)
		memcpy(&flags, parts[0].data, sizeof(flags));
	if (ok && wanted == NOTE_OPEN)
		ok = !flags.notes.is_closed;
	if (ok && wanted == NOTE_SAME_KEY)
		ok = strcmp(texts.items[TEXT_KEY], cache->key) == 0;
	if (ok) {
		cache->notes = flags.notes;
		cache->reads_system = flags.reads_system;
		cache->paths_are_optional = flags.paths_are_optional;
		cache->is_one_unit = flags.is_one_unit;
		cache->is_nested = flags.is_nested;
		replace_text(&cache->key, texts.items[TEXT_KEY]);
		replace_text(&cache->facts, texts.items[TEXT_FACTS]);
		replace_text(&cache->commit, texts.items[TEXT_COMMIT]);
		for (size_t i = 0; i < COUNT_OF(noted_lists); i++)
			decode_list(&parts[2 + i], noted_list(cache, i));
	}
	for (size_t i = 0; i < PART_COUNT; i++)
		buffer_free(&parts[i]);
	return ok;
}

bool steps_recall_restore(const struct planner *planner, struct planned *cache)
{
	return recall(planner, cache, planner->plan->revision.job_id ? NOTE_ANY : NOTE_OPEN);
}

bool steps_join_earlier_restore(const struct plan *plan, struct planned *cache)
{
	return plan->revision.job_id && recall(plan->planner, cache, NOTE_SAME_KEY);
}

void steps_find_maker(const struct plan *plan, struct planned *cache)
{
	/* An installed tree stands for the one command that made it, so later steps have no share in it. */
	if (cache->kind == KIND_INSTALLED || !recall(plan->planner, cache, NOTE_ANY))
		cache->notes.predates_job = true;
	paths_add_found(plan->planner, cache);
	cache->notes.is_closed = false;
}

void steps_describe_cache(const struct planned *planned, struct cache *cache)
{
	struct error ignored; /* The text was checked when it was read. */

	cache->key = planned->key ? planned->key : "";
	cache->fallbacks = planned->fallbacks;
	cache->parent_prefixes = planned->parent_prefixes;
	cache->key_facts = planned->facts;
	cache->paths = planned->paths;
	cache->paths_are_optional = planned->paths_are_optional;
	cache->excludes = planned->excludes;
	cache->withheld = planned->withheld;
	cache->sources = planned->sources;
	cache->not_sources = planned->other_paths;
	cache->units = planned->units;
	cache->is_one_unit = planned->is_one_unit;
	cache->credential_files = planned->credential_files;
	units_parse_retention(planned->keep_unused ? planned->keep_unused : "forever",
			      &cache->keep_unused_time, &cache->keep_unused_saves, &ignored);
}

bool steps_restores_everything(const struct planned *cache)
{
	return spec_text(cache->spec, FIELD_FOUND_BY) && !cache->notes.predates_job;
}

bool steps_any_match_will_do(const struct planned *cache)
{
	return cache->kind == KIND_INSTALLED && spec_switch(cache->spec, FIELD_SAME_FILES, true);
}

bool steps_replaces_clean(const struct planned *cache)
{
	return spec_switch(cache->spec, FIELD_CLEAN, true);
}

bool steps_before_restore(const struct plan *plan, struct planned *cache, struct error *error)
{
	const struct built_in *built_in = built_in_of(cache);

	if (cache->kind == KIND_RESULTS && cache->reads_system)
		cache->notes.predates_job = !stale_check_results(plan->planner, cache);
	return !built_in->before_restore || built_in->before_restore(plan->planner, cache, error);
}

/* A cache of native code, or of one runtime's packages, is right only for the tools that its key names. */
static bool check_same_tools(struct planner *planner, const struct planned *cache, const json_t *facts,
			     struct error *objection)
{
	json_auto_t *now = facts_new();

	/*
	 * An install may fetch an interpreter. That is harmless, unless the next job would skip the install.
	 */
	bool with_optional = cache->kind != KIND_INSTALLED || cache->is_the_install;

	if (!cache->reads_system && kind_merges(cache->kind))
		return true;
	if (planner->request.command && !planner->has_command_run) {
		tools_forget(&planner->tools);
		json_decref(planner->system_facts);
		planner->system_facts = NULL;
		planner->has_command_run = true;
	}
	if (!facts_add_tools(planner, cache->spec, with_optional, now, objection) ||
	    (cache->reads_system && !facts_add_system(planner, now, objection)))
		return false;

	const char *changed = facts_first_changed(now, json_object_get(facts, "tools"));

	if (changed)
		warning(planner->context.warnings,
			"%s: there was a change in %s after the restore (install compilers and libraries "
			"before it)",
			cache->name, changed);
	return !changed || fail(objection, ERROR_FAILED, "its key names other tools than it was built with");
}

/* A skipped install would not make that change, and might have chosen other versions than the files name. */
static bool check_same_files(struct planner *planner, const struct planned *cache, const json_t *facts,
			     struct error *objection)
{
	CLEANUP(strings_free) struct strings names = { 0 };
	json_auto_t *now = facts_new();

	if (!keys_list_files(planner, cache, &names, objection))
		return false;
	for (size_t i = 0; i < names.count; i++)
		if (!facts_add_file(planner, now, names.items[i], objection))
			return false;

	const char *changed = facts_first_changed(now, json_object_get(facts, "files"));

	return !changed ||
	       fail(objection, ERROR_FAILED, "the install cannot be skipped, since it changes %s", changed);
}

static bool check_installed(struct planner *planner, const struct planned *cache, const json_t *facts,
			    struct error *objection)
{
	bool has_known_install = spec_text(cache->spec, FIELD_INSTALL);
	bool may_have_reinstalled = planner->request.command && (cache->is_the_install || !has_known_install);

	if (cache->notes.was_hit || cache->notes.has_saved)
		return fail(objection, ERROR_FAILED, "the hit was exact");
	if (cache->notes.predates_job && !may_have_reinstalled)
		return fail(objection, ERROR_FAILED, "it was there before the job's first step");

	/* Most installs leave alone what an earlier step or job has generated or patched in the tree. */
	if (cache->notes.predates_job && has_known_install && !planner->request.reuse_outputs &&
	    !choose_command_deletes(planner, cache->spec))
		return fail(objection, ERROR_FAILED,
			    "it may hold more than the install made, since it was there before");

	const char *file = stale_since(planner, cache);

	if (file)
		return fail(objection, ERROR_FAILED, "nothing was installed since %s changed", file);
	return !has_known_install || planner->request.reuse_outputs ||
	       check_same_files(planner, cache, facts, objection);
}

static bool check_outputs(const struct plan *plan, const struct planned *cache, struct error *objection)
{
	const char *commit = plan->revision.commit;

	if (cache->notes.predates_job)
		return fail(objection, ERROR_FAILED, "it was there before the job's first step");
	if (cache->notes.is_final)
		return fail(objection, ERROR_FAILED,
			    "its key stands for an earlier step, which may be skipped");
	if (commit && strcmp(commit, cache->commit) != 0)
		return fail(objection, ERROR_FAILED, "another commit was checked out after the restore");
	return true;
}

static bool check_results(const struct planner *planner, const struct planned *cache, struct error *objection)
{
	bool is_sound =
		cache->notes.was_restored ? !cache->notes.predates_job : stale_check_results(planner, cache);

	return is_sound ||
	       fail(objection, ERROR_FAILED,
		    "%s may hold what was built with other compilers or headers (empty it to have it saved)",
		    cache->paths.items[0]);
}

bool steps_before_save(const struct plan *plan, struct planned *cache, struct error *objection)
{
	const struct built_in *built_in = built_in_of(cache);
	json_auto_t *facts = json_loads(cache->facts, 0, NULL);

	if (plan->revision.saves_nothing)
		return fail(objection, ERROR_FAILED, "no later job would look for the caches of %s",
			    plan->revision.branch.name ? plan->revision.branch.name : "this one");
	if (cache->kind == KIND_INSTALLED && !check_installed(plan->planner, cache, facts, objection))
		return false;
	if (cache->kind == KIND_OUTPUTS && !check_outputs(plan, cache, objection))
		return false;
	if (cache->kind == KIND_RESULTS && cache->reads_system &&
	    !check_results(plan->planner, cache, objection))
		return false;
	if (!check_same_tools(plan->planner, cache, facts, objection))
		return false;
	paths_add_found(plan->planner, cache);
	return !built_in->before_save || built_in->before_save(plan->planner, cache, objection);
}
