#include "save/stored.h"

#include <string.h>

/* The note with the digest of a build's sources. */
#define SOURCES_NOTE "sources"

static bool open_range(struct stored *stored, struct download_range range, struct error *error)
{
	struct saving *saving = stored->saving;

	download_reader_close(stored->range);
	stored->range = download_reader_open(stored->match.download, &range, 1, &saving->budget.transfer,
					     &saving->cancel, &saving->report->ledger, error);
	return stored->range != NULL;
}

/* Nothing past the header is fetched until it is read, for many a cache is turned down by its header. */
static bool read_bytes(void *context, void *data, size_t size, size_t *got, struct error *error)
{
	struct stored *stored = context;
	const struct download_range rest = { stored->header_size, DOWNLOAD_END };

	if (size > 0 && stored->reader.offset == stored->header_size && !open_range(stored, rest, error))
		return false;
	return download_read(stored->range, data, size, got, &stored->saving->report->ledger, error);
}

/* A pipe or a URL has no key of its own to be signed for. */
static const char *signed_key(const struct stored *stored)
{
	return store_has(stored->match.store, STORE_ONE_OBJECT) ? NULL : stored->match.key;
}

bool stored_open(struct stored *stored, struct saving *saving, struct match *match, struct error *error)
{
	size_t head_size;
	const uint8_t *head = download_head(match->download, &head_size);

	*stored = (struct stored){ .saving = saving, .match = *match, .reader.in = { read_bytes, stored } };
	*match = (struct match){ 0 };
	if (!download_check(stored->match.download, error))
		return false;
	if (!header_starts(head, head_size))
		return fail(error, ERROR_UNUSABLE, "cachepipe did not write it");
	if (!reader_header_size(head, &stored->header_size, error))
		return false;
	if (!open_range(stored, (struct download_range){ 0, stored->header_size }, error))
		return false;
	if (!reader_header(&stored->reader, &stored->header, error))
		return false;
	return trust_check_claim(&saving->job->trust, signed_key(stored), &stored->header, error);
}

bool stored_open_key(struct stored *stored, struct saving *saving, struct store *store, const char *key,
		     struct error *error)
{
	struct match match = { .key = strdup(key), .store = store };

	if (!match.key)
		return fail_memory(error);

	enum store_result found =
		download_open(store, key, &match.download, &saving->cancel, &saving->report->ledger, error);

	if (found == STORE_OK)
		return stored_open(stored, saving, &match, error);
	match_free(&match);
	return found == STORE_FAILED ? false : fail(error, ERROR_REPLACED, "it is gone");
}

void stored_close(struct stored *stored)
{
	download_reader_close(stored->range);
	reader_free(&stored->reader);
	header_free(&stored->header);
	match_free(&stored->match);
	*stored = (struct stored){ 0 };
}

bool stored_check_signature(const struct stored *stored, const struct index *index, struct error *error)
{
	struct fingerprint signer;

	return trust_check_signature(&stored->saving->job->trust, signed_key(stored), &stored->header, index,
				     &signer, error);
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
	const struct header *old = &stored->header, *new = &stored->saving->header;

	return are_same_strings(&old->asked, &new->asked) &&
	       are_same_strings(&old->excludes, &new->excludes) && have_same_note(old, new, SOURCES_NOTE);
}
