#include "store/gha/match.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cachepipe/archive/header.h"
#include "cachepipe/base/number.h"
#include "store/gha/entries.h"
#include "store/transfer/encryption.h"

/* A prefix is asked for twice: as a whole key, and then as the start of any. */
#define PREFIXES_AT_ONCE (GHA_MOST_NAMES / 2)

/* Holds all but the longest headers. */
#define FIRST_READ (64 * KIB)

static bool collect(void *buffer, const void *data, size_t size, struct error *error)
{
	return buffer_append(buffer, data, size) || fail_memory(error);
}

/*
 * Fetches at least the first `size` bytes of the entry's archive, or else all, into `bytes`. STORE_MISSING if
 * they cannot be decrypted.
 */
static enum store_result fetch_start(struct call *call, const struct gha_entry *entry, size_t size,
				     struct buffer *bytes)
{
	const struct age_identities *identities = call->operation->store->identities;
	struct remote_request request = { .call = call, .url = entry->url, .anonymous = true };
	struct remote_fetch fetch = { .end = identities ? encryption_stored_size(size + 2 * AGE_CHUNK_SIZE)
							: size,
				      .deliver = collect,
				      .context = bytes };

	bytes->size = 0;

	enum store_result result = remote_finish(&request, remote_fetch(&request, &fetch));

	if (result != STORE_OK || !identities)
		return result;
	if (encryption_open_start(identities, bytes, bytes->size == fetch.version.size, call->error))
		return STORE_OK;
	return call->error->kind == ERROR_FAILED ? STORE_FAILED : STORE_MISSING;
}

/* STORE_MISSING if the entry starts with no header. */
static enum store_result fetch_header(struct call *call, const struct gha_entry *entry,
				      struct buffer *section)
{
	enum store_result result = fetch_start(call, entry, FIRST_READ, section);
	enum section_type type;
	size_t size;

	if (result != STORE_OK)
		return result;
	if (!header_starts(section->data, section->size) ||
	    !section_measure(section->data + HEADER_LEAD_SIZE, &type, &size, call->error))
		return STORE_MISSING;
	if (section->size < HEADER_LEAD_SIZE + size)
		result = fetch_start(call, entry, HEADER_LEAD_SIZE + size, section);
	if (result != STORE_OK)
		return result;
	if (section->size < HEADER_LEAD_SIZE + size)
		return STORE_MISSING;
	memmove(section->data, section->data + HEADER_LEAD_SIZE, size);
	section->size = size;
	return STORE_OK;
}

static enum store_result read_long_key(struct call *call, const struct gha_entry *entry,
				       char key[KEY_LIMIT + 1])
{
	struct buffer section = { 0 };
	struct header header = { 0 };
	enum store_result result = fetch_header(call, entry, &section);
	bool is_read = result == STORE_OK && header_decode(&section, &header, call->error);
	const struct buffer *note = is_read ? header_note(&header, HEADER_NOTE_KEY) : NULL;

	if (note)
		snprintf(key, KEY_LIMIT + 1, "%s", buffer_text(note));
	else if (result == STORE_OK)
		result = STORE_MISSING;
	header_free(&header);
	buffer_free(&section);
	return result;
}

/* STORE_MISSING unless some key would be saved under the entry's name. */
static enum store_result learn_key(struct call *call, const struct gha_entry *entry, char key[KEY_LIMIT + 1])
{
	enum store_result result = STORE_OK;
	struct object_name unused;
	struct gha_name stem;

	if (gha_name_is_cut(&entry->name))
		result = read_long_key(call, entry, key);
	else
		gha_key_in(call->operation->store, &entry->name, key);
	if (result != STORE_OK)
		return result;
	if (!gha_stem(call->operation->store, key, &stem, call->error))
		return STORE_FAILED;

	bool is_a_key = naming_encode(key, &unused, call->error);

	return is_a_key && gha_name_starts_with(&entry->name, &stem) ? STORE_OK : STORE_MISSING;
}

static enum store_result look_up(struct call *call, char *const *prefixes, size_t count,
				 struct gha_entry *entry)
{
	const struct store *store = call->operation->store;
	struct gha_name names[GHA_MOST_NAMES];
	size_t named = 0;

	for (size_t i = 0; i < count; i++) {
		if (*prefixes[i] && !gha_stem(store, prefixes[i], &names[named++], call->error))
			return STORE_FAILED;
		names[named++] = gha_prefix(store, prefixes[i]);
	}
	return gha_look_up(call, names, named, entry);
}

/* Which of the prefixes has brought the entry; `count` if none can have. */
static size_t find_cause(const struct store *store, char *const *prefixes, size_t count,
			 const struct gha_entry *entry)
{
	for (size_t i = 0; i < count; i++) {
		struct gha_name start = gha_prefix(store, prefixes[i]);

		if (gha_name_starts_with(&entry->name, &start))
			return i;
	}
	return count;
}

static void drop(struct strings *prefixes, size_t first, size_t count)
{
	for (size_t i = first; i < first + count; i++)
		free(prefixes->items[i]);
	prefixes->count -= count;
	memmove(prefixes->items + first, prefixes->items + first + count,
		(prefixes->count - first) * sizeof(char *));
}

static enum store_result accept_entry(struct call *call, const char *prefix, struct gha_entry *entry,
				      char **matched)
{
	char key[KEY_LIMIT + 1];
	enum store_result result = learn_key(call, entry, key);

	if (result != STORE_OK)
		return result;
	if (!text_starts_with(key, prefix))
		return STORE_MISSING;
	if (!gha_keep_match(call, key, entry))
		return STORE_FAILED;
	*matched = text_copy(key);
	return STORE_OK;
}

/* One lookup, which uses up at least one prefix unless it fails. */
static enum store_result match_some(struct call *call, struct strings *prefixes, char **matched)
{
	size_t count = least(prefixes->count, PREFIXES_AT_ONCE);
	struct gha_entry entry = { 0 };
	enum store_result result = look_up(call, prefixes->items, count, &entry);

	if (result == STORE_FAILED)
		return result;

	size_t cause = result == STORE_OK ? find_cause(call->operation->store, prefixes->items, count, &entry)
					  : count;

	if (cause == count) {
		result = STORE_MISSING;
		drop(prefixes, 0, count);
	} else {
		result = accept_entry(call, prefixes->items[cause], &entry, matched);
		if (result != STORE_FAILED)
			drop(prefixes, cause, 1);
	}
	free(entry.url);
	return result;
}

enum store_result gha_match(struct call *call, struct strings *prefixes, char **matched)
{
	enum store_result result = STORE_MISSING;

	while (result == STORE_MISSING && prefixes->count > 0)
		result = match_some(call, prefixes, matched);
	return result;
}
