#include "cachepipe/command/prune.h"

#include <stdlib.h>
#include <string.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/base/thread.h"
#include "cachepipe/command/catalog.h"
#include "cachepipe/restore/inspect.h"
#include "cachepipe/store/transfer/download.h"

/* A younger leftover may belong to a save that is still running. */
#define LEFTOVER_AGE (SECOND * 60 * 60 * 24)

#define DEFAULT_CONNECTIONS 8

/* More than this is the store's failure, not an object's. */
#define TOLERATED_FAILURES 8

enum verdict {
	VERDICT_UNSEEN,
	VERDICT_GONE,
	VERDICT_FOREIGN,
	VERDICT_OURS,
	VERDICT_DOOMED,
	VERDICT_REMOVED,
};

struct pruner {
	const struct job *job;
	const struct prune_rules *rules;
	int64_t now;
	struct store_listing listing; /* Oldest first. */
	enum verdict *verdicts;       /* One for each object, written by the thread that has it. */
	atomic_uint failures;
};

static int oldest_first(const void *left, const void *right)
{
	const struct store_object *a = left, *b = right;

	if (a->modified != b->modified)
		return a->modified < b->modified ? -1 : 1;
	return strcmp(a->key, b->key);
}

/* An object whose time the store does not tell is not known to be old. */
static bool is_expired(const struct pruner *pruner, const struct store_object *object)
{
	return pruner->rules->older_than >= 0 && object->modified != 0 &&
	       object->modified < pruner->now - pruner->rules->older_than;
}

static bool tolerate(struct pruner *pruner, const struct error *error)
{
	if (cancel_raised(pruner->job->cancel) || ++pruner->failures > TOLERATED_FAILURES)
		return false;
	warning(pruner->job->warnings, "%s", error->message);
	return true;
}

static bool look_into(struct pruner *pruner, size_t i, struct error *error)
{
	const struct job *job = pruner->job;
	struct download *download = NULL;
	struct ledger ledger;
	size_t size;

	ledger_start(&ledger);

	enum store_result result = download_open(job->store, pruner->listing.items[i].key, &download,
						 job->cancel, &ledger, error);

	if (result == STORE_MISSING)
		pruner->verdicts[i] = VERDICT_GONE;
	if (result != STORE_OK)
		return result == STORE_MISSING;

	const uint8_t *head = download_head(download, &size);

	pruner->verdicts[i] = inspect_is_native(head, size) ? VERDICT_OURS : VERDICT_FOREIGN;
	download_close(download);
	return true;
}

static bool examine(void *context, size_t first, size_t end, struct error *error)
{
	struct pruner *pruner = context;

	for (size_t i = first; i < end; i++) {
		bool at_stake = pruner->rules->max_size != UINT64_MAX ||
				is_expired(pruner, &pruner->listing.items[i]);

		if (at_stake && !look_into(pruner, i, error) && !tolerate(pruner, error))
			return false;
	}
	return true;
}

/* From the newest down: once one does not fit, no older one stays, however small. */
static void condemn(struct pruner *pruner)
{
	uint64_t room = pruner->rules->max_size;
	bool full = false;

	for (size_t i = pruner->listing.count; i-- > 0;) {
		const struct store_object *object = &pruner->listing.items[i];

		if (pruner->verdicts[i] != VERDICT_OURS)
			continue;
		full = full || object->size > room;
		if (full || is_expired(pruner, object))
			pruner->verdicts[i] = pruner->rules->dry_run ? VERDICT_REMOVED : VERDICT_DOOMED;
		else
			room -= object->size;
	}
}

static bool remove_doomed(void *context, size_t first, size_t end, struct error *error)
{
	struct pruner *pruner = context;
	const struct job *job = pruner->job;

	for (size_t i = first; i < end; i++) {
		if (pruner->verdicts[i] != VERDICT_DOOMED)
			continue;
		if (store_remove(job->store, pruner->listing.items[i].key, job->cancel, error) !=
		    STORE_FAILED)
			pruner->verdicts[i] = VERDICT_REMOVED;
		else if (!tolerate(pruner, error))
			return false;
	}
	return true;
}

/* Leaves only what was removed in the listing. */
static void tally(struct pruner *pruner, struct pruning *pruning)
{
	struct store_listing *listing = &pruner->listing;
	size_t removed = 0;

	for (size_t i = 0; i < listing->count; i++) {
		struct store_object object = listing->items[i];

		if (pruner->verdicts[i] == VERDICT_REMOVED) {
			pruning->removed_bytes += object.size;
			listing->items[removed++] = object;
			continue;
		}
		if (pruner->verdicts[i] == VERDICT_FOREIGN) {
			pruning->foreign++;
		} else if (pruner->verdicts[i] != VERDICT_GONE) {
			pruning->kept++;
			pruning->kept_bytes += object.size;
		}
		free(object.key);
	}
	listing->count = removed;
	pruning->removed = *listing;
	*listing = (struct store_listing){ 0 };
}

static bool prune_archives(struct pruner *pruner, struct pruning *pruning, struct error *error)
{
	const struct job *job = pruner->job;
	unsigned threads = job->connections ? job->connections : DEFAULT_CONNECTIONS;
	size_t count = pruner->listing.count;

	if (count == 0)
		return true;
	pruner->verdicts = calloc(count, sizeof(*pruner->verdicts));
	if (!pruner->verdicts)
		return fail_memory(error);
	qsort(pruner->listing.items, count, sizeof(*pruner->listing.items), oldest_first);

	bool ok = thread_loop(count, 1, threads, job->cancel, examine, pruner, error);

	if (ok) {
		condemn(pruner);
		ok = thread_loop(count, 1, threads, job->cancel, remove_doomed, pruner, error);
	}
	tally(pruner, pruning);
	free(pruner->verdicts);
	return ok;
}

bool prune(const struct job *job, const struct prune_rules *rules, struct pruning *pruning,
	   struct error *error)
{
	struct pruner pruner = { .job = job, .rules = rules, .now = clock_wall() };

	*pruning = (struct pruning){ 0 };

	bool ok = catalog_list(job, rules->prefix, &pruner.listing, error) &&
		  prune_archives(&pruner, pruning, error) &&
		  store_sweep(job->store, rules->prefix, pruner.now - LEFTOVER_AGE, rules->dry_run,
			      &pruning->swept, job->cancel, error);

	store_listing_free(&pruner.listing);
	if (ok && pruner.failures > 0)
		return fail(error, ERROR_FAILED,
			    "cannot prune all of %s: %u of its objects could not be read or removed",
			    store_name(job->store), (unsigned)pruner.failures);
	return ok;
}

void prune_free(struct pruning *pruning)
{
	store_listing_free(&pruning->removed);
	strings_free(&pruning->swept);
}
