/*
 * gha://[PREFIX]: GitHub Actions' own cache. This file finds entries, matches fallbacks, saves and reads, in
 * that order; service.h has the requests, and names.h the entries' names.
 *
 * Lookups count towards a repository's rate limit, so what one has found is kept, and all the ranges of a
 * download share it. A pack never changes, so it is looked up again only when its URL expires.
 */
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cachepipe/archive/reader.h"
#include "cachepipe/base/clock.h"
#include "cachepipe/base/io.h"
#include "cachepipe/base/memory.h"
#include "cachepipe/base/number.h"
#include "store/driver.h"
#include "store/gha/service.h"
#include "store/registry.h"
#include "store/transfer/encryption.h"

struct gha_store {
	struct gha_service service;
	pthread_mutex_t lock; /* Guards the list, but not what its items hold. */
	struct gha_known *known;
};

/* How old an answer may be. */
enum gha_freshness {
	GHA_ASK,    /* The service is asked now. */
	GHA_RECALL, /* The answer that this process last got will do, unless it has saved the object since. */
};

enum gha_reading {
	GHA_LOOKING,    /* Wants the object as it is now. The downloads that follow get the same answer. */
	GHA_STARTING,   /* Wants the object as the last look found it; or without one, as it is now. */
	GHA_CONTINUING, /* Wants the entry that was found last. */
};

/* What is known of one object. It stays in place until the store is closed. */
struct gha_known {
	struct gha_known *next;
	const struct store *store;
	struct gha_name stem;

	/* Guards the rest. Held during a lookup, so that threads wait for one answer. */
	pthread_mutex_t lock;
	struct gha_entry entry; /* Without a URL if none has been found. */
	bool has_expired;
	bool is_unread;               /* The entry is a match that nobody has begun to read. */
	bool is_answered;             /* The entry, or its absence, is what the service last said. */
	bool is_pinned;               /* That answer was to a look. */
	struct multipart reservation; /* Without an id if there is none. */
};

static struct gha_known *find_or_add(struct gha_store *gha, const struct store *store,
				     const struct gha_name *stem)
{
	struct gha_known *known;

	for (known = gha->known; known; known = known->next)
		if (known->store == store && strcmp(known->stem.text, stem->text) == 0)
			return known;
	known = memory_new(1, sizeof(*known));
	*known = (struct gha_known){
		.next = gha->known, .store = store, .stem = *stem, .lock = PTHREAD_MUTEX_INITIALIZER
	};
	gha->known = known;
	return known;
}

/* What is known of `key` in the operation's store, locked; or NULL. */
static struct gha_known *lock_known(const struct call *call, const char *key, struct error *error)
{
	struct gha_store *gha = (struct gha_store *)call->operation->backend;
	struct gha_name stem;

	if (!gha_stem(call->operation->store, key, &stem, error))
		return NULL;
	pthread_mutex_lock(&gha->lock);

	struct gha_known *known = find_or_add(gha, call->operation->store, &stem);

	pthread_mutex_unlock(&gha->lock);
	pthread_mutex_lock(&known->lock);
	return known;
}

static void gha_forget_all(struct gha_store *store)
{
	while (store->known) {
		struct gha_known *known = store->known;

		store->known = known->next;
		pthread_mutex_destroy(&known->lock);
		free(known->entry.url);
		free(known->reservation.id);
		free(known);
	}
}

/* One lookup, in the operation's store. A job that may not read finds nothing. */
static enum store_result gha_look_up(struct call *call, const struct gha_name *names, size_t count,
				     struct gha_entry *entry)
{
	const struct gha_service *service = gha_service_of(call);
	struct gha_version version;

	*entry = (struct gha_entry){ 0 };
	if (!service->may_read)
		return STORE_MISSING;
	if (!gha_version_of(call->operation->store, &version, call->error))
		return STORE_FAILED;
	return service->protocol->look_up(call, &version, names, count, entry);
}

/* The service's idea of a match is not relied on. */
static enum store_result look_up_one(struct call *call, const struct gha_name *start, struct gha_entry *entry)
{
	enum store_result result = gha_look_up(call, start, 1, entry);

	if (result != STORE_OK || gha_name_starts_with(&entry->name, start))
		return result;
	free(entry->url);
	*entry = (struct gha_entry){ 0 };
	return STORE_MISSING;
}

/* Asks whether any entry starts with `name`. */
static enum store_result gha_find_named(struct call *call, const struct gha_name *name)
{
	struct gha_entry entry;
	enum store_result result = look_up_one(call, name, &entry);

	free(entry.url);
	return result;
}

static void replace_entry(struct gha_known *known, const struct gha_entry *entry)
{
	free(known->entry.url);
	known->entry = *entry;
	known->has_expired = false;
	known->is_answered = true;
}

static enum store_result renew(struct call *call, struct gha_known *known, const struct gha_name *start)
{
	struct gha_entry entry;
	enum store_result result = look_up_one(call, start, &entry);

	if (result != STORE_FAILED)
		replace_entry(known, &entry);
	return result;
}

/*
 * The name of the newest entry of the operation's object, or an empty one with STORE_MISSING. To a job that
 * may only write, every object is missing.
 */
static enum store_result gha_newest(struct call *call, enum gha_freshness freshness, struct gha_name *name)
{
	struct gha_known *known = lock_known(call, call->operation->key, call->error);

	*name = (struct gha_name){ "" };
	if (!known)
		return STORE_FAILED;

	enum store_result result = known->entry.url ? STORE_OK : STORE_MISSING;

	if (freshness == GHA_ASK || !known->is_answered)
		result = renew(call, known, &known->stem);
	if (result == STORE_OK)
		*name = known->entry.name;
	pthread_mutex_unlock(&known->lock);
	return result == STORE_FAILED && call->error->kind == ERROR_DENIED ? STORE_MISSING : result;
}

/* Drops the answer that is kept for the operation's object, which has just been saved. */
static void gha_forget(struct call *call)
{
	struct error ignored;
	struct gha_known *known = lock_known(call, call->operation->key, &ignored);

	if (!known)
		return;
	known->is_answered = known->is_pinned = known->is_unread = false;
	pthread_mutex_unlock(&known->lock);
}

/* Keeps a reservation, and takes its `id` over, for the next upload of the operation's object. */
static bool gha_keep_reservation(struct call *call, struct multipart *upload)
{
	struct gha_known *known = lock_known(call, call->operation->key, call->error);

	if (!known)
		return false;
	free(known->reservation.id);
	known->reservation = *upload;
	upload->id = NULL;
	pthread_mutex_unlock(&known->lock);
	return true;
}

/* Hands such a reservation to `upload`, if there is one. */
static bool gha_take_reservation(struct call *call, struct multipart *upload)
{
	struct error ignored;
	struct gha_known *known = lock_known(call, call->operation->key, &ignored);

	if (!known)
		return false;

	bool is_held = known->reservation.id != NULL;

	if (is_held) {
		upload->id = known->reservation.id;
		memcpy(upload->generation, known->reservation.generation, sizeof(upload->generation));
		known->reservation.id = NULL;
	}
	pthread_mutex_unlock(&known->lock);
	return is_held;
}

static bool must_ask(const struct gha_known *known, enum gha_reading reading)
{
	if (reading == GHA_CONTINUING)
		return !known->entry.url;
	if (known->store->has_plain_names)
		return !known->entry.url || !known->is_answered;
	return !known->is_unread && (reading == GHA_LOOKING || !known->is_pinned);
}

/* Where the bytes of the operation's object are, as a new string. */
static enum store_result gha_locate(struct call *call, enum gha_reading reading, char **url)
{
	struct gha_known *known = lock_known(call, call->operation->key, call->error);
	enum store_result result = STORE_OK;

	if (!known)
		return STORE_FAILED;
	if (must_ask(known, reading))
		result = renew(call, known, &known->stem);
	else if (!known->entry.url)
		result = STORE_MISSING;
	else if (known->has_expired)
		result = renew(call, known, &known->entry.name);
	known->is_unread = false;
	if (reading == GHA_LOOKING)
		known->is_pinned = result != STORE_FAILED;
	*url = result == STORE_OK ? text_copy(known->entry.url) : NULL;
	pthread_mutex_unlock(&known->lock);
	return result;
}

/* Has the next `gha_locate` ask for a new URL, unless another thread has done so since it got this one. */
static void gha_note_expired(struct call *call, const char *url)
{
	struct error ignored;
	struct gha_known *known = lock_known(call, call->operation->key, &ignored);

	if (!known)
		return;
	if (known->entry.url && strcmp(known->entry.url, url) == 0)
		known->has_expired = true;
	pthread_mutex_unlock(&known->lock);
}

/*
 * Keeps an entry that a search by prefix has found for `key`, and takes its URL over. The next reading of
 * that key starts with it.
 */
static bool gha_keep_match(struct call *call, const char *key, struct gha_entry *entry)
{
	struct gha_known *known = lock_known(call, key, call->error);

	if (!known)
		return false;
	replace_entry(known, entry);
	entry->url = NULL;
	known->is_unread = true;
	pthread_mutex_unlock(&known->lock);
	return true;
}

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

/*
 * STORE_MISSING if the entry starts with no sound header. The entry's key is not known yet, so it cannot be
 * opened as a download, like other archives.
 */
static enum store_result fetch_header(struct call *call, const struct gha_entry *entry, struct header *header)
{
	CLEANUP(buffer_free) struct buffer start = { 0 };
	enum store_result result = fetch_start(call, entry, FIRST_READ, &start);
	uint64_t size;

	if (result != STORE_OK)
		return result;
	if (!header_starts(start.data, start.size) || !reader_header_size(start.data, &size, call->error))
		return STORE_MISSING;
	if (start.size < size)
		result = fetch_start(call, entry, (size_t)size, &start);
	if (result != STORE_OK)
		return result;
	if (start.size < size)
		return STORE_MISSING;

	const struct buffer section = { .data = start.data + HEADER_LEAD_SIZE,
					.size = (size_t)size - HEADER_LEAD_SIZE };

	return header_decode(&section, header, call->error) ? STORE_OK : STORE_MISSING;
}

static enum store_result read_long_key(struct call *call, const struct gha_entry *entry,
				       char key[KEY_LIMIT + 1])
{
	CLEANUP(header_free) struct header header = { 0 };
	enum store_result result = fetch_header(call, entry, &header);

	if (result != STORE_OK)
		return result;

	const struct buffer *note = header_note(&header, HEADER_NOTE_KEY);

	if (!note)
		return STORE_MISSING;
	snprintf(key, KEY_LIMIT + 1, "%s", buffer_text(note));
	return STORE_OK;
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

/* The driver's `match`: the service chooses among the fallbacks. */
static enum store_result gha_match(struct call *call, struct strings *prefixes, char **matched)
{
	enum store_result result = STORE_MISSING;

	while (result == STORE_MISSING && prefixes->count > 0)
		result = match_some(call, prefixes, matched);
	return result;
}

/*
 * Saving an entry, which goes to the one job that reserves its name.
 *
 * Nothing can be removed from the service, so jobs that race for a key must agree on a name, or each would
 * store a copy. They derive it from the entry that they all saw under the key, if there was one. Those that
 * find the name taken wait for the winner, and store nothing.
 *
 * A reservation cannot be given back, and one whose job has died holds its name for a day. So nothing is
 * reserved until there are bytes to send, and if the winner does not finish there is a spare name to agree
 * on.
 */

/* A job waits for its rival for about as long as a slow upload of its own bytes would have taken. */
#define LEAST_PATIENCE (3 * SECOND)
#define MOST_PATIENCE (180 * SECOND)
#define SLOW_BYTES_A_SECOND (2 * MIB)

/* How long all saves agree on the spare generation. */
#define SPARE_PERIOD (600 * SECOND)

_Static_assert(sizeof(((struct multipart *)NULL)->generation) == GHA_GENERATION_LIMIT + 1,
	       "a generation fits in a name");

static bool name_upload(struct call *call, const struct multipart *upload, struct gha_version *version,
			struct gha_name *name)
{
	const struct operation *operation = call->operation;

	if (!gha_version_of(operation->store, version, call->error) ||
	    !gha_stem(operation->store, operation->key, name, call->error))
		return false;
	memcpy(strchr(name->text, '\0'), upload->generation, sizeof(upload->generation));
	return true;
}

static enum store_result reserve_generation(struct call *call, struct multipart *upload)
{
	struct gha_version version;
	struct gha_name name;

	upload->begun = clock_wall();
	if (!name_upload(call, upload, &version, &name))
		return STORE_FAILED;
	return gha_service_of(call)->protocol->reserve(call, &version, &name, upload);
}

/* Reserves the generation that follows `seen`, which is empty for a free key. Round 0 is the first choice. */
static enum store_result reserve_agreed(struct call *call, struct multipart *upload,
					const struct gha_name *seen, int64_t round)
{
	char text[sizeof(seen->text) + 24];
	uint8_t digest[DIGEST_SIZE];

	if (!*seen->text) {
		snprintf(upload->generation, sizeof(upload->generation), "%" PRIu32, (uint32_t)round);
		return reserve_generation(call, upload);
	}
	snprintf(text, sizeof(text), "%s %" PRId64, seen->text, round);
	if (!digest_of(text, strlen(text), digest, call->error))
		return STORE_FAILED;
	digest_hex(digest, GHA_GENERATION_LIMIT / 2, upload->generation);
	return reserve_generation(call, upload);
}

/*
 * Reserves a random generation. Only this very request can have taken that: libcurl repeats one whose
 * connection closed without a reply.
 */
static enum store_result reserve_own(struct call *call, struct multipart *upload)
{
	io_random_name(upload->generation, GHA_GENERATION_LIMIT);

	enum store_result result = reserve_generation(call, upload);

	if (result != STORE_EXISTS)
		return result;
	call->retry.advice = RETRY_NOW;
	error_set(call->error, ERROR_FAILED,
		  "cannot reserve %s: the cache service says that every name is taken",
		  call->operation->source);
	return STORE_FAILED;
}

static bool pause_for(struct call *call, int64_t duration)
{
	return cancel_sleep(call->cancel, duration) || cancel_check(call->cancel, call->error);
}

/*
 * STORE_EXISTS once another entry than `seen` stands under the key. Lookups are rationed, so it looks twice.
 */
static enum store_result await_rival(struct call *call, const struct gha_name *seen, uint64_t bytes)
{
	uint64_t seconds = least(bytes / SLOW_BYTES_A_SECOND, (MOST_PATIENCE - LEAST_PATIENCE) / SECOND);
	int64_t patience = LEAST_PATIENCE + (int64_t)seconds * SECOND;
	const int64_t pauses[] = { patience / 4, patience - patience / 4 };
	struct gha_name newest;

	for (size_t i = 0; i < COUNT_OF(pauses); i++) {
		if (!pause_for(call, pauses[i]) || gha_newest(call, GHA_ASK, &newest) == STORE_FAILED)
			return STORE_FAILED;
		if (*newest.text && strcmp(newest.text, seen->text) != 0)
			return STORE_EXISTS;
	}
	return STORE_MISSING;
}

/* A new generation hides an older one only if the service can tell that it is newer. */
static bool wait_for_tick(struct call *call, const struct gha_name *seen)
{
	int64_t tick = gha_service_of(call)->protocol->tick;

	return tick == 0 || !*seen->text || pause_for(call, tick);
}

static enum store_result contend(struct call *call, struct multipart *upload, uint64_t bytes)
{
	struct gha_name seen;
	bool has_tried = upload->begun != 0;
	enum store_result result = gha_newest(call, GHA_RECALL, &seen);

	if (result == STORE_FAILED)
		return result;
	if (result == STORE_OK && !upload->overwrite)
		return STORE_EXISTS;
	if (!wait_for_tick(call, &seen))
		return STORE_FAILED;
	result = reserve_agreed(call, upload, &seen, 0);
	if (result != STORE_EXISTS)
		return result;

	/* The holder may well be this save's own earlier attempt, whose reply was lost. */
	if (has_tried)
		return reserve_own(call, upload);
	result = await_rival(call, &seen, bytes);
	if (result != STORE_MISSING)
		return result;
	result = reserve_agreed(call, upload, &seen, clock_wall() / SPARE_PERIOD);
	if (result == STORE_EXISTS)
		warning(call->operation->backend->config.warnings,
			"leaving %s to other jobs, which have reserved it", call->operation->source);
	return result;
}

static enum store_result reserve(struct call *call, struct multipart *upload, uint64_t bytes)
{
	/* A save that starts again still holds what it had reserved. */
	enum store_result result =
		gha_take_reservation(call, upload) ? STORE_OK : contend(call, upload, bytes);

	return result != STORE_OK || gha_keep_reservation(call, upload) ? result : STORE_FAILED;
}

static enum store_result begin(struct call *call, struct multipart *upload)
{
	struct gha_name seen = { "" };

	if (gha_take_reservation(call, upload))
		return STORE_OK;
	if (!upload->overwrite)
		return contend(call, upload, upload->size);

	/* An overwrite yields to nobody. A pack's name is new, so there is nothing for it to hide. */
	bool may_hide = gha_service_of(call)->protocol->tick && !call->operation->store->has_plain_names;

	if (may_hide && gha_newest(call, GHA_ASK, &seen) == STORE_FAILED)
		return STORE_FAILED;
	return wait_for_tick(call, &seen) ? reserve_own(call, upload) : STORE_FAILED;
}

static enum store_result put(struct call *call, const struct multipart *upload, struct part *part)
{
	return gha_service_of(call)->protocol->put(call, upload, part);
}

static enum store_result commit(struct call *call, const struct multipart *upload)
{
	struct gha_version version;
	struct gha_name name;

	if (!name_upload(call, upload, &version, &name))
		return STORE_FAILED;

	enum store_result result = CALL_WITH_RETRIES(
		call, gha_service_of(call)->protocol->commit(call, &version, &name, upload));

	gha_forget(call);
	if (result == STORE_OK)
		return result;

	/* The service refuses a second commit, so an attempt whose reply was lost may have done it. */
	struct error ignored;
	struct call aside = call_aside(call, &ignored);

	return gha_find_named(&aside, &name) == STORE_OK ? STORE_OK : result;
}

static enum store_result complete(struct call *call, const struct multipart *upload,
				  const struct strings *receipts)
{
	const struct gha_protocol *protocol = gha_service_of(call)->protocol;
	enum store_result result = protocol->join ? protocol->join(call, upload, receipts) : STORE_OK;

	/*
	 * The commit has attempts of its own, since the bytes must not be touched once it may have been made.
	 */
	struct call committing = call_aside(call, call->error);

	return result == STORE_OK ? commit(&committing, upload) : result;
}

/* Version 1 takes no larger parts, and Azure no more. */
static const struct part_limits limits = { .least_size = 64 * KIB,
					   .largest_size = 128 * MIB,
					   .count = 50000 };

static const struct multipart_driver gha_multipart = {
	.limits = &limits,
	.waits_for_whole = true,
	.reserve = reserve,
	.begin = begin,
	.put = put,
	.complete = complete,
};

/* A URL lasts ten minutes, and a download may take longer. */
static enum store_result finish_reading(struct remote_request *request, char *url, enum store_result result)
{
	struct call *call = request->call;
	bool was_denied = request->reply.status == 401 || request->reply.status == 403;

	if (result == STORE_FAILED && was_denied && call->retry.corrections == 0) {
		gha_note_expired(call, url);
		call->retry.advice = RETRY_NOW;
	}
	free(url);
	return remote_finish(request, result);
}

static enum store_result get(struct call *call, struct remote_fetch *fetch)
{
	char *url;
	enum store_result result = gha_locate(call, fetch->pinned ? GHA_CONTINUING : GHA_STARTING, &url);

	if (result == STORE_MISSING && fetch->pinned) {
		error_set(call->error, ERROR_REPLACED, "cannot download %s: it has been evicted",
			  call->operation->source);
		return STORE_FAILED;
	}
	if (result != STORE_OK)
		return result;

	struct remote_request request = { .call = call, .url = url, .anonymous = true };

	return finish_reading(&request, url, remote_fetch(&request, fetch));
}

static enum store_result stat_entry(struct call *call, struct look *look)
{
	char *url;
	enum store_result result = gha_locate(call, GHA_LOOKING, &url);

	if (result != STORE_OK)
		return result;

	struct remote_request request = { .call = call, .url = url, .anonymous = true };

	return finish_reading(&request, url, remote_look(&request, look));
}

static bool open_store(struct backend *backend, struct error *error)
{
	struct gha_store *store = (struct gha_store *)backend;

	store->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	url_trim_slashes(backend->name, strlen("gha://"));
	if (backend_has(backend, STORE_ONE_OBJECT))
		return fail(error, ERROR_USAGE,
			    "an entry of GitHub's cache has no URL: give its key, and --store gha://");
	return gha_service_open(&store->service, error);
}

static void close_store(struct backend *backend)
{
	struct gha_store *store = (struct gha_store *)backend;

	gha_forget_all(store);
	gha_service_close(&store->service);
	pthread_mutex_destroy(&store->lock);
}

static const struct remote_driver remote = { .get = get };

const struct driver gha_driver = {
	.name = "gha",
	.size = sizeof(struct gha_store),
	.features = STORE_MATCHES | STORE_IMMUTABLE | STORE_RATIONS_LOOKUPS | DRIVER_TAKES_KEYS,
	.limitation = "GitHub's cache service lets a job neither list nor remove entries, and evicts them by "
		      "itself "
		      "(use 'gh cache list' and 'gh cache delete')",
	.open = open_store,
	.close = close_store,
	.stat = stat_entry,
	.match = gha_match,
	.remote = &remote,
	.multipart = &gha_multipart,
};
