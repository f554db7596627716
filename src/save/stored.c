#include "save/stored.h"

#include <string.h>

/* The note with the digest of a build's sources. */
#define SOURCES_NOTE "sources"

bool stored_open(struct stored *stored, struct saving *saving, struct match *match, struct error *error)
{
	*stored = (struct stored){
		.saving = saving,
		.match = *match,
		.archive = { .store = match->store,
			     .key = store_has(match->store, STORE_ONE_OBJECT) ? NULL : match->key,
			     .download = match->download,
			     .trust = &saving->job->agent->trust,
			     .budget = saving->budget.transfer,
			     .cancel = &saving->cancel,
			     .ledger = &saving->report->ledger },
	};
	stored->match.download = NULL;
	*match = (struct match){ 0 };
	return stored_archive_read_header(&stored->archive, error) &&
	       stored_archive_check_claim(&stored->archive, error);
}

bool stored_open_key(struct stored *stored, struct saving *saving, struct store *store, const char *key,
		     struct error *error)
{
	struct match match = { .key = text_copy(key), .store = store };

	enum store_result found =
		download_open(store, key, &match.download, &saving->cancel, &saving->report->ledger, error);

	if (found == STORE_OK)
		return stored_open(stored, saving, &match, error);
	match_free(&match);
	return found == STORE_FAILED ? false : fail(error, ERROR_REPLACED, "it is gone");
}

void stored_close(struct stored *stored)
{
	stored_archive_close(&stored->archive);
	match_free(&stored->match);
	*stored = (struct stored){ 0 };
}

static bool are_same_strings(const struct strings *a, const struct strings *b)
{
	for (size_t i = 0; i < a->count && a->count == b->count; i++)
		if (strcmp(a->items[i], b->items[i]) != 0)
			return false;
	return a->count == b->count;
}

static bool have_same_note(const struct header *left, const struct header *right, const char *name)
{
	const struct buffer *a = header_note(left, name), *b = header_note(right, name);

	if (!a || !b)
		return a == b;
	return a->size == b->size && memcmp(a->data, b->data, a->size) == 0;
}

bool stored_has_same_scope(const struct stored *stored)
{
	const struct header *old = &stored->archive.header, *new = &stored->saving->header;

	return are_same_strings(&old->asked, &new->asked) &&
	       are_same_strings(&old->excludes, &new->excludes) && have_same_note(old, new, SOURCES_NOTE);
}
