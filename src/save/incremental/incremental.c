#include "save/incremental/incremental.h"

#include <stdlib.h>
#include <string.h>

#include "cachepipe/base/number.h"
#include "save/incremental/parent_packs.h"
#include "save/incremental/pass.h"
#include "save/incremental/upkeep.h"

struct incremental {
	struct saving *saving;
	int64_t began; /* By `stamp_clock`. */
	struct stamp_rejects rejects;
	struct parent parent;
	struct inventory inventory;
	struct state *known;
	struct pass *pass;
	struct tree_record record; /* Of the last pass. */
	bool began_commit;
};

static bool fill_inventory(struct incremental *save, struct error *error)
{
	struct saving *saving = save->saving;
	struct inventory *inventory = &save->inventory;

	inventory->parent_packs = save->parent.manifest.set.packs.count;
	inventory->parent_frames = save->parent.manifest.set.frames.count;
	save->known = state_new(saving->job->agent, &saving->scope->places, &saving->saved_paths.asked);
	if (!save->known || !inventory_add_packs(inventory, &save->parent.manifest.set))
		return fail_memory(error);
	if (!save->parent.key)
		return cancel_check(&saving->cancel, error);

	/* Age alone is no reason for an update to replace its key. */
	if (!(save->parent.is_baseline && saving->replaces))
		upkeep_retire_old(inventory, saving->request->refresh_after);
	if (!parent_packs_read_tables(inventory, &save->parent, saving, error))
		return false;
	state_load_files(save->known, &inventory->set);
	ledger_tap(&saving->report->ledger, STAGE_FILES);
	return true;
}

/* Runs the pass that has been opened, and lets go of what only it needed. */
static bool finish_pass(struct incremental *save, const struct manifest *baseline, bool only_compares,
			struct error *error)
{
	const struct pass_plan plan = { &save->inventory, save->known, &save->record, only_compares };
	bool ok = tree_record_open(&save->record, save->saving, &save->inventory, baseline, error) &&
		  pass_run(save->pass, &plan, error);

	pass_close(save->pass);
	state_free(save->known);
	save->pass = NULL;
	save->known = NULL;
	return ok;
}

static bool first_pass(struct incremental *save, struct stored *baseline, bool only_compares,
		       struct error *error)
{
	struct parent *parent = &save->parent;

	save->pass = pass_open(save->saving, only_compares);
	save->parent.is_baseline = baseline && parent_read(parent, baseline);
	if (!save->parent.is_baseline && !only_compares)
		parent_find(parent, save->saving);
	if (!fill_inventory(save, error))
		return false;

	bool may_be_equal = save->parent.is_baseline && parent->has_same_scope;

	return finish_pass(save, may_be_equal ? &parent->manifest : NULL, only_compares, error);
}

/*
 * The second pass reads only the files with bytes in retired frames. The others are as the first pass found
 * them.
 */
static bool second_pass(struct incremental *save, struct error *error)
{
	save->known = save->record.files;
	save->record.files = NULL;
	tree_record_close(&save->record);
	save->pass = pass_open(save->saving, true);
	return finish_pass(save, NULL, false, error);
}

static bool keep_within_bounds(struct incremental *save, struct error *error)
{
	upkeep_retire_old(&save->inventory, save->saving->request->refresh_after);
	if (!upkeep_retire_wasteful(&save->inventory,
				    store_has(save->saving->job->agent->store, STORE_RATIONS_LOOKUPS), error))
		return false;
	return !upkeep_needs_pass(&save->inventory) || second_pass(save, error);
}

static bool describe(struct header *header, const struct pack_set *set, struct error *error)
{
	header->frame_size = AGENT_MIN_FRAME_SIZE;
	for (size_t i = 0; i < set->frames.count; i++)
		if (pack_is_used(set, &set->packs.items[set->frames.items[i].pack]))
			header->frame_size = (uint32_t)most(header->frame_size, set->frames.items[i].size);
	return manifest_writer_describe(header, set, error);
}

static enum store_result commit_manifest(struct incremental *save, struct error *error)
{
	struct saving *saving = save->saving;
	struct tree_record *record = &save->record;
	const struct pack_set *set = &save->inventory.set;
	enum store_result result = STORE_FAILED;
	struct archive_upload archive;
	struct stats text = { 0 };

	if (!saving_finish_count(saving, &record->stats, error) || !describe(&saving->header, set, error))
		return STORE_FAILED;
	save->began_commit =
		saving_begin_archive(saving, &archive, error) &&
		manifest_writer_write(record->entries, set, &record->stats, &archive.writer, &text, error);
	if (save->began_commit)
		result = saving_commit_archive(&archive, &text, error);
	saving_close_archive(&archive);
	stats_free(&text);
	return result;
}

static void remember(struct incremental *save, const char *key, const struct store *store, bool was_restored)
{
	const struct state_origin origin = { key, store_name(store), was_restored };

	state_forget_rejects(save->record.files, &save->rejects);
	state_write(save->record.files, &origin, &save->inventory.set, save->began);
	ledger_tap(&save->saving->report->ledger, STAGE_FILES);
}

static enum store_result save_tree(struct incremental *save, struct stored *baseline, struct error *error)
{
	struct saving *saving = save->saving;
	struct report *report = saving->report;

	if (!first_pass(save, baseline, false, error))
		return STORE_FAILED;
	if (save->record.baseline) {
		save->saving->saved->is_unchanged = true;
		remember(save, save->parent.key, save->parent.store, !saving->replaces);
		return STORE_EXISTS;
	}
	if (!keep_within_bounds(save, error))
		return STORE_FAILED;
	chunk_index_free(&save->inventory.index);
	if (!parent_packs_check(&save->inventory, &save->parent, saving, error))
		return STORE_FAILED;

	enum store_result result = commit_manifest(save, error);

	if (result == STORE_OK) {
		report->reused_bytes = save->record.reused_bytes;
		save->saving->saved->parent_key = save->parent.key;
		save->parent.key = NULL;
		remember(save, saving->job->cache->key, saving->job->agent->store, false);
	}
	return result;
}

/*
 * A commit whose reply was lost may have taken effect, or may yet. Only another's cache under the key rules
 * that out.
 */
static bool has_lost_the_key(struct incremental *save)
{
	const struct job *job = save->saving->job;
	const struct buffer *ours = header_note(&save->saving->header, MANIFEST_PACKS_NOTE);
	struct stored winner = { 0 };
	struct error ignored;
	bool is_open = stored_open_key(&winner, save->saving, job->agent->store, job->cache->key, &ignored);
	const struct buffer *theirs = header_note(&winner.archive.header, MANIFEST_PACKS_NOTE);
	bool is_ours =
		theirs && theirs->size == ours->size && memcmp(theirs->data, ours->data, ours->size) == 0;

	stored_close(&winner);
	return is_open && !is_ours;
}

/* Removes the packs of a save that came to nothing. What cannot be removed at once is left for `prune`. */
static void withdraw_packs(struct incremental *save, enum store_result result)
{
	const struct pack_set *set = &save->inventory.set;
	struct saving *saving = save->saving;
	struct error ignored;

	if (set->packs.count <= save->inventory.parent_packs)
		return;
	if (save->began_commit && !(result == STORE_EXISTS && has_lost_the_key(save)))
		return;
	for (size_t i = save->inventory.parent_packs; i < set->packs.count; i++)
		store_remove(store_packs(saving->job->agent->store), set->packs.items[i].name,
			     saving->job->agent->cancel, &ignored);
	ledger_tap(&saving->report->ledger, STAGE_NETWORK);
}

static void close_save(struct incremental *save)
{
	pass_close(save->pass);
	tree_record_close(&save->record);
	state_free(save->known);
	inventory_free(&save->inventory);
	parent_free(&save->parent);
	save->saving->saved_paths.rejects = NULL;
	table_free(&save->rejects.files);
}

enum store_result incremental_save(struct saving *saving, struct stored *baseline, struct error *error)
{
	struct incremental save = { .saving = saving,
				    .began = stamp_clock(),
				    .rejects.lock = PTHREAD_MUTEX_INITIALIZER };

	saving->saved_paths.rejects = &save.rejects;

	enum store_result result = save_tree(&save, baseline, error);

	if (result != STORE_OK)
		withdraw_packs(&save, result);
	close_save(&save);
	return result;
}

bool incremental_is_unchanged(struct stored *baseline)
{
	struct incremental save = { .saving = baseline->saving };
	struct error error;
	bool is_same = stored_has_same_scope(baseline) && first_pass(&save, baseline, true, &error);

	close_save(&save);
	return is_same;
}
