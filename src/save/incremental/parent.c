#include "save/incremental/parent.h"

#include <stdlib.h>
#include <string.h>

#include "cachepipe/job/suspect.h"
#include "save/origin.h"

/* After this many plain archives, a prefix is taken to hold no other kind. */
#define MOST_PLAIN_ARCHIVES 3

void parent_free(struct parent *parent)
{
	free(parent->key);
	manifest_free(&parent->manifest);
	header_free(&parent->header);
	*parent = (struct parent){ 0 };
}

/* A key that is gone or was replaced meanwhile is nothing to warn of. */
static void pass_over(const struct saving *saving, const char *key, const struct error *error)
{
	if (error->kind != ERROR_REPLACED && !cancel_raised(&saving->cancel))
		warning(saving->job->agent->warnings, "sharing nothing with %s: %s", key, error->message);
}

bool parent_read(struct parent *parent, struct stored *stored)
{
	struct stored_archive *archive = &stored->archive;
	struct error error;

	if (!stored_archive_read_manifest(archive, &error) ||
	    !stored_archive_check_signature(archive, &error)) {
		pass_over(stored->saving, stored->match.key, &error);
		return false;
	}
	parent->has_same_scope = stored_has_same_scope(stored);
	parent->store = stored->match.store;
	parent->key = stored->match.key;
	parent->header = archive->header;
	parent->manifest = archive->manifest;
	parent->manifest.header = &parent->header;
	stored->match.key = NULL;
	archive->header = (struct header){ 0 };
	archive->manifest = (struct manifest){ 0 };
	return true;
}

static void try_origin(struct parent *parent, struct saving *saving, const struct origin *origin)
{
	struct stored stored = { 0 };
	struct error error;

	if (parent->key || !origin->key)
		return;
	if (!stored_open_key(&stored, saving, origin->store, origin->key, &error))
		pass_over(saving, origin->key, &error);
	else if (stored_archive_is_incremental(&stored.archive))
		parent_read(parent, &stored);
	stored_close(&stored);
}

/* Returns whether it was a plain archive. */
static bool try_match(struct parent *parent, struct saving *saving, struct match *match)
{
	struct stored stored;
	struct error error;
	bool is_open = stored_open(&stored, saving, match, &error);
	bool is_plain = is_open && !stored_archive_is_incremental(&stored.archive);

	if (!is_open)
		pass_over(saving, stored.match.key, &error);
	else if (!is_plain)
		parent_read(parent, &stored);
	stored_close(&stored);
	return is_plain;
}

static bool is_cache(const struct parent *parent, const struct store *store, const char *key)
{
	return parent->key && key && parent->store == store && strcmp(parent->key, key) == 0;
}

/* The job's own key may serve though it is damaged, since a save checks all that it takes from that one. */
static bool is_known_as_damaged(const struct job *job, const struct match *match)
{
	bool is_own_key = match->store == job->agent->store && strcmp(match->key, job->cache->key) == 0;

	return !is_own_key && suspect_is_noted(job->agent, match->store, match->key);
}

/* Takes the first match that can be a parent, and closes `lookup`. A NULL lookup finds nothing. */
static void search(struct parent *parent, struct saving *saving, struct lookup *lookup)
{
	enum store_result found = STORE_MISSING;
	unsigned plain = 0;
	struct match match;
	struct error error;

	while (!parent->key &&
	       (found = lookup_next(lookup, &match, &saving->report->ledger, &error)) == STORE_OK) {
		if (!store_is_encrypted_alike(match.store, saving->job->agent->store)) {
			match_free(&match);
			lookup_skip_prefix(lookup);
		} else if (is_known_as_damaged(saving->job, &match)) {
			match_free(&match);
		} else if (try_match(parent, saving, &match) && ++plain % MOST_PLAIN_ARCHIVES == 0) {
			lookup_skip_prefix(lookup);
		}
	}
	if (found == STORE_FAILED)
		pass_over(saving, "earlier caches", &error);
	lookup_close(lookup);
}

void parent_find(struct parent *parent, struct saving *saving)
{
	const struct job *job = saving->job;
	const struct save_request *request = saving->request;
	bool follows_restore = request->restored.origin != RESTORED_UNKNOWN;
	struct origin origin = origin_find(job->agent, &request->restored, &saving->scope->places,
					   &saving->saved_paths.asked);

	/* The restore of a `run` has made the same search, and what it passed over will not do. */
	if (follows_restore || !request->seek_parent)
		try_origin(parent, saving, &origin);
	if (!parent->key && !follows_restore)
		search(parent, saving, lookup_open(job, &saving->cancel));
	if (!follows_restore && request->seek_parent)
		try_origin(parent, saving, &origin);
	if (!parent->key)
		search(parent, saving,
		       lookup_open_prefixes(job->agent, &job->cache->parent_prefixes, &saving->cancel));
	parent->is_suspect = saving->replaces && is_cache(parent, job->agent->store, job->cache->key) &&
			     !(origin.was_restored && is_cache(parent, origin.store, origin.key));
	free(origin.key);
}
