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
	struct parent parent;
	bool parent_is_baseline;
	struct inventory inventory;
	struct state *known;
	struct listing listing; /* Of the last pass. */
};

static bool take_stock(struct incremental *save, struct error *error)
{
	struct saving *saving = save->saving;
	struct inventory *inventory = &save->inventory;

	save->known = state_new(saving->job, &saving->scope->places, &saving->saved_paths.asked);
	if (!save->known || !inventory_add_packs(inventory, &save->parent.manifest.set))
		return fail_memory(error);
	if (!save->parent.key)
		return cancel_check(&saving->cancel, error);
	inventory->parent_packs = inventory->set.packs.count;
	inventory->parent_frames = inventory->set.frames.count;

	/* Age alone is no reason for an update to replace its key. */
	if (!(save->parent_is_baseline && saving->replaces))
		upkeep_retire_old(inventory, saving->job->refresh_after);
	if (!parent_packs_read_tables(inventory, &save->parent, saving, error))
		return false;
	state_load_files(save->known, &inventory->set);
	ledger_tap(&saving->report->ledger, STAGE_FILES);
	return true;
}

static bool first_pass(struct incremental *save, bool only_compares, struct error *error)
{
	bool may_be_equal = save->parent_is_baseline && save->parent.has_same_scope;
	const struct pass_plan plan = {
		save->saving,   &save->inventory,          save->known,
		&save->listing, .is_quiet = only_compares, .only_compares = only_compares
	};

	if (!listing_open(&save->listing, save->saving, &save->inventory,
			  may_be_equal ? &save->parent.manifest : NULL, error))
		return false;

	bool ok = pass_run(&plan, error);

	state_free(save->known);
	save->known = NULL;
	return ok;
}

/* It reads only the files with bytes in retired frames. The others are as the first pass found them. */
static bool second_pass(struct incremental *save, struct error *error)
{
	save->known = save->listing.files;
	save->listing.files = NULL;
	listing_close(&save->listing);

	const struct pass_plan plan = { save->saving, &save->inventory, save->known, &save->listing,
					.is_quiet = true };

	return listing_open(&save->listing, save->saving, &save->inventory, NULL, error) &&
	       pass_run(&plan, error);
}

static bool keep_within_bounds(struct incremental *save, struct error *error)
{
	upkeep_retire_old(&save->inventory, save->saving->job->refresh_after);
	if (!upkeep_retire_wasteful(&save->inventory, error))
		return false;
	return !upkeep_needs_pass(&save->inventory) || second_pass(save, error);
}

static bool describe(struct header *header, const struct pack_set *set, struct error *error)
{
	header->frame_size = JOB_MIN_FRAME_SIZE;
	for (size_t i = 0; i < set->frames.count; i++)
		if (pack_is_used(set, &set->packs.items[set->frames.items[i].pack]))
			header->frame_size = (uint32_t)most(header->frame_size, set->frames.items[i].size);
	return manifest_writer_describe(header, set, error);
}

static enum store_result commit_manifest(struct incremental *save, struct error *error)
{
	struct saving *saving = save->saving;
	struct listing *listing = &save->listing;
	const struct pack_set *set = &save->inventory.set;
	enum store_result result = STORE_FAILED;
	struct archive_upload archive;
	struct stats text = { 0 };

	if (!saving_finish_count(saving, &listing->stats, error) || !describe(&saving->header, set, error))
		return STORE_FAILED;
	if (saving_begin_archive(saving, &archive, error) &&
	    manifest_writer_write(listing->entries, set, &listing->stats, &archive.writer, &text, error))
		result = saving_commit_archive(&archive, &text, error);
	saving_close_archive(&archive);
	stats_free(&text);
	return result;
}

static void remember(struct incremental *save, const char *key, const struct store *store, bool was_restored)
{
	const struct state_origin origin = { key, store_name(store), was_restored };

	state_write(save->listing.files, &origin, &save->inventory.set, save->began);
	ledger_tap(&save->saving->report->ledger, STAGE_FILES);
}

static enum store_result save_tree(struct incremental *save, struct error *error)
{
	struct saving *saving = save->saving;
	struct report *report = saving->report;

	if (!take_stock(save, error) || !first_pass(save, false, error))
		return STORE_FAILED;
	if (save->listing.baseline) {
		report->is_unchanged = true;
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
		report->reused_bytes = save->listing.reused_bytes;
		report->parent_key = save->parent.key;
		save->parent.key = NULL;
		remember(save, saving->job->key, saving->job->store, false);
	}
	return result;
}

static void close_save(struct incremental *save)
{
	listing_close(&save->listing);
	state_free(save->known);
	inventory_free(&save->inventory);
	parent_free(&save->parent);
}

enum store_result incremental_save(struct saving *saving, struct stored *baseline, struct error *error)
{
	struct incremental save = { .saving = saving, .began = stamp_clock() };

	save.parent_is_baseline = baseline && parent_read(&save.parent, baseline);
	if (!save.parent_is_baseline)
		parent_find(&save.parent, saving);

	enum store_result result = save_tree(&save, error);

	close_save(&save);
	return result;
}

bool incremental_is_unchanged(struct stored *baseline)
{
	struct incremental save = { .saving = baseline->saving, .parent_is_baseline = true };
	struct error error;
	bool is_same = stored_has_same_scope(baseline) && parent_read(&save.parent, baseline) &&
		       take_stock(&save, &error) && first_pass(&save, true, &error);

	close_save(&save);
	return is_same;
}
