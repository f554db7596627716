#include "save/saving.h"

#include <string.h>

static void describe(struct saving *saving)
{
	const struct saved_paths *saved_paths = &saving->saved_paths;
	const char *facts = saving->job->cache->key_facts;
	struct header *header = &saving->header;

	header->frame_size = (uint32_t)effort_frame_limit(&saving->effort);
	header->asked = saved_paths->asked;
	header->excludes = saving->scope->exclude_lines;
	if (store_has(saving->job->agent->store, STORE_MATCHES))
		header_add_note(header, HEADER_NOTE_KEY, saving->job->cache->key,
				strlen(saving->job->cache->key));
	if (facts && strlen(facts) <= HEADER_FACTS_LIMIT)
		header_add_note(header, HEADER_NOTE_FACTS, facts, strlen(facts));
	for (size_t i = 0; i < saved_paths->count; i++)
		header_add_path(header, saved_paths->items[i].name, saved_paths->items[i].kind);
}

struct saved_paths saving_path_rules(const struct cache *cache, const struct save_request *request,
				     const struct scope *scope, const struct warnings *warnings,
				     struct cancel *cancel)
{
	return (struct saved_paths){ .excludes = &scope->excludes,
				     .own = &scope->own,
				     .may_be_missing = cache->paths_are_optional,
				     .no_follow = cache->no_follow,
				     .skip_unreadable = request->skip_unreadable,
				     .keep_owners = cache->keep_owners,
				     .warnings = warnings,
				     .cancel = cancel };
}

static bool leaves_out(const void *context, const char *name, bool is_directory)
{
	const struct saving *saving = context;
	struct unit unit;

	unit_of(&saving->scope->units, name, &unit);
	return use_trims(saving->use, &unit, is_directory) || secret_check_excludes(saving->secrets, &unit);
}

static void search_strings(const struct saving *saving, const struct strings *strings, const char *what)
{
	for (size_t i = 0; i < strings->count; i++) {
		const char *secret =
			secret_check_search(saving->secrets, strings->items[i], strlen(strings->items[i]));

		if (secret)
			secret_check_withhold_all(saving->secrets, what, secret);
	}
}

/* The header is uploaded before the tree is read, so the names in it are searched for secrets here. */
static bool search_header(const struct saving *saving, struct error *error)
{
	const struct saved_paths *paths = &saving->saved_paths;

	search_strings(saving, &saving->header.asked, "a PATH");
	search_strings(saving, &saving->header.excludes, "an exclude");
	for (const struct saved_path *path = paths->items; path < paths->items + paths->count; path++) {
		const struct node node = { .entry = { .name = path->name, .kind = path->kind },
					   .saved_path = path };
		const char *secret = secret_check_search(saving->secrets, path->name, strlen(path->name));

		if (secret)
			secret_check_withhold(saving->secrets, &node, true, secret);
	}
	return !secret_check_has_abandoned(saving->secrets) || secret_check_fail(error);
}

bool saving_open(struct saving *saving, struct error *error)
{
	const struct job *job = saving->job;
	const struct scope *scope = saving->scope;
	struct report *report = saving->report;

	saving->budget = budget_for_save(job, report);
	saving->saved_paths =
		saving_path_rules(job->cache, saving->request, scope, job->agent->warnings, &saving->cancel);
	saving->header = (struct header){ 0 };
	saving->sources = NULL;
	saving->reservation = RESERVATION_NONE;
	if (use_count_trimmed(saving->use) > 0 || secret_check_count(saving->secrets) > 0) {
		saving->saved_paths.leaves_out = leaves_out;
		saving->saved_paths.leaves_out_context = saving;
	}
	effort_init(&saving->effort, job, &saving->budget, &report->ledger);
	cancel_init(&saving->cancel, job->agent->cancel);
	job->progress->archive_bytes = 0;
	if (!saved_paths_find_settled(&saving->saved_paths, &scope->places, &job->cache->paths, error)) {
		/* An earlier restore left the tree half merged. The save itself has changed nothing. */
		if (error->kind == ERROR_PARTIAL)
			error->kind = ERROR_FAILED;
		return false;
	}
	saved_paths_watch(&saving->saved_paths);
	if (saving->saved_paths.count > 0 &&
	    !sources_snapshot_take(&saving->sources, job, &saving->header, error))
		return false;
	ledger_tap(&report->ledger, STAGE_FILES);
	describe(saving);
	return !saving->secrets || search_header(saving, error);
}

void saving_close(struct saving *saving)
{
	/* The header only borrowed these. */
	saving->header.asked = saving->header.excludes = (struct strings){ 0 };
	header_free(&saving->header);
	sources_snapshot_free(saving->sources);
	saved_paths_free(&saving->saved_paths);
	cancel_destroy(&saving->cancel);
}

bool saving_count(const struct saving *saving, struct stats *stats, const struct node *node,
		  struct error *error)
{
	struct job_progress *progress = saving->job->progress;

	if (!sources_snapshot_check_output(saving->sources, &node->entry, error))
		return false;
	if (!stats_add(stats, node->saved_path->name, &node->entry))
		return fail_memory(error);
	atomic_store_explicit(&progress->entries, stats->entries, memory_order_relaxed);
	atomic_store_explicit(&progress->content_bytes, stats->content_bytes, memory_order_relaxed);
	return budget_check_size(saving->job->agent, stats->entries, stats->content_bytes, error);
}

bool saving_finish_count(struct saving *saving, struct stats *stats, struct error *error)
{
	struct report *report = saving->report;

	if (!saved_paths_check_unmoved(&saving->saved_paths, error))
		return false;
	stats_finish(stats);
	report->has_no_files = stats_has_no_files(stats);
	report->entries = stats->entries;
	report->files = stats->files;
	report->content_bytes = stats->content_bytes;
	report->median_file_size = stats->median_file_size;
	ledger_tap(&report->ledger, STAGE_FILES);
	return true;
}

bool saving_reserve_key(struct saving *saving, uint64_t bytes, struct error *error)
{
	const struct job *job = saving->job;

	if (saving->request->overwrite || saving->reservation == RESERVATION_HELD)
		return true;

	enum store_result result = store_reserve(job->agent->store, job->cache->key, saving->replaces, bytes,
						 &saving->cancel, error);

	ledger_tap(&saving->report->ledger, STAGE_NETWORK);
	if (result == STORE_FAILED)
		return false;
	saving->reservation = result == STORE_OK ? RESERVATION_HELD : RESERVATION_LOST;
	return result == STORE_OK ||
	       fail(error, ERROR_CANCELLED, "another job is saving %s", job->cache->key);
}

static bool upload_bytes(void *context, const void *data, size_t size, struct error *error)
{
	const struct archive_upload *archive = context;

	archive->saving->job->progress->archive_bytes += size;
	return upload_write(archive->upload, data, size, &archive->saving->report->ledger, error);
}

bool saving_begin_archive(struct saving *saving, struct archive_upload *archive, struct error *error)
{
	const struct job *job = saving->job;

	*archive = (struct archive_upload){
		.saving = saving,
		.writer = { .out = { upload_bytes, archive },
			    .signer = trust_signer(&job->agent->trust, job->cache->key) },
	};
	if (!signature_add_claim(&saving->header, &archive->writer.signer, error))
		return false;
	archive->upload = upload_open(job->agent->store, job->cache->key, saving->replaces,
				      saving->size_bound, &saving->budget.transfer, &saving->cancel, error);
	ledger_tap(&saving->report->ledger, STAGE_NETWORK);
	return archive->upload && writer_header(&archive->writer, &saving->header, error);
}

enum store_result saving_commit_archive(struct archive_upload *archive, const struct stats *stats,
					struct error *error)
{
	struct saving *saving = archive->saving;

	if (!sources_snapshot_attach(saving->sources, &archive->writer, error))
		return STORE_FAILED;
	if (!use_attach(saving->use, &archive->writer, error))
		return STORE_FAILED;
	if (!writer_end(&archive->writer, stats, error))
		return STORE_FAILED;

	/* The upload of a free key settles a race by itself, but one that replaces the key would not. */
	if (saving->replaces && !saving_reserve_key(saving, archive->writer.offset, error))
		return STORE_FAILED;
	saving->report->archive_bytes = saving->job->progress->archive_bytes;
	return upload_commit(archive->upload, &saving->report->ledger, error);
}

void saving_close_archive(struct archive_upload *archive)
{
	upload_close(archive->upload);
	writer_free(&archive->writer);
	ledger_tap(&archive->saving->report->ledger, STAGE_NETWORK);
}
