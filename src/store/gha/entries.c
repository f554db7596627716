#include "store/gha/entries.h"

#include <stdlib.h>
#include <string.h>

#include "cachepipe/base/memory.h"

/* What is known of one object. It stays in place until the store is closed. */
struct gha_known {
	struct gha_known *next;
	const struct store *store;
	struct gha_name stem;

	/* Guards the rest. Held during a lookup, so that threads wait for one answer. */
	pthread_mutex_t lock;
	struct gha_entry entry; /* Without a URL if none has been found. */
	bool has_expired;
	bool is_unread;               /* It is a match that nobody has begun to read. */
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

void gha_forget_all(struct gha_store *store)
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

enum store_result gha_look_up(struct call *call, const struct gha_name *names, size_t count,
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

enum store_result gha_find_named(struct call *call, const struct gha_name *name)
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

enum store_result gha_newest(struct call *call, enum gha_freshness freshness, struct gha_name *name)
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

void gha_forget(struct call *call)
{
	struct error ignored;
	struct gha_known *known = lock_known(call, call->operation->key, &ignored);

	if (!known)
		return;
	known->is_answered = known->is_pinned = known->is_unread = false;
	pthread_mutex_unlock(&known->lock);
}

bool gha_keep_reservation(struct call *call, struct multipart *upload)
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

bool gha_take_reservation(struct call *call, struct multipart *upload)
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

enum store_result gha_locate(struct call *call, enum gha_reading reading, char **url)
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

void gha_note_expired(struct call *call, const char *url)
{
	struct error ignored;
	struct gha_known *known = lock_known(call, call->operation->key, &ignored);

	if (!known)
		return;
	if (known->entry.url && strcmp(known->entry.url, url) == 0)
		known->has_expired = true;
	pthread_mutex_unlock(&known->lock);
}

bool gha_keep_match(struct call *call, const char *key, struct gha_entry *entry)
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
