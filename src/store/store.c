/* The operations that move no archive. Each is a driver's function, with a span and retries around it. */
#include "cachepipe/store/store.h"

#include <stdlib.h>
#include <string.h>

#include "cachepipe/base/io.h"
#include "cachepipe/base/number.h"
#include "cachepipe/store/transfer/download.h"
#include "store/driver.h"
#include "store/transfer/encryption.h"

/* An operation that one thread carries out alone. It must stay in place. */
struct lone_operation {
	struct operation operation;
	struct call call;
	const struct driver *driver;
};

static bool start(struct lone_operation *lone, struct store *store, const char *key, const char *method,
		  struct cancel *cancel, struct error *error)
{
	lone->call = (struct call){ .operation = &lone->operation, .cancel = cancel, .error = error };
	lone->driver = store->backend->driver;
	return cancel_check(cancel, error) &&
	       operation_start(&lone->operation, store, key, method, SPAN_METADATA, error);
}

static enum store_result finish(struct lone_operation *lone, enum store_result result)
{
	operation_finish(&lone->operation, result == STORE_FAILED ? lone->call.error : NULL);
	return result;
}

enum store_result call_explain_denial(struct call *call)
{
	struct store *owner = call->operation->store->owner;
	struct store_object object;
	struct error error;
	char absent[33];

	if (!owner || call->error->kind != ERROR_DENIED)
		return STORE_FAILED;
	if (call->retry.corrections == 0) {
		call->retry.advice = RETRY_NOW;
		return STORE_FAILED;
	}
	io_random_name(absent, sizeof(absent) - 1);

	bool hides_absence = store_stat(owner, absent, &object, call->cancel, &error) == STORE_FAILED &&
			     error.kind == ERROR_DENIED;

	return hides_absence ? STORE_MISSING : STORE_FAILED;
}

static enum store_result look_once(struct call *call, struct look *look)
{
	enum store_result result = call->operation->backend->driver->stat(call, look);

	return result == STORE_FAILED ? call_explain_denial(call) : result;
}

static enum store_result look_with_retries(struct lone_operation *lone, struct look *look)
{
	struct call call = call_aside(&lone->call, lone->call.error);

	return CALL_WITH_RETRIES(&call, look_once(&call, look));
}

/* An object's last bytes cannot be decrypted without its header, so they take a download. */
static enum store_result read_encrypted_tail(struct store *store, const char *key,
					     struct store_object *object, size_t size, struct buffer *tail,
					     struct cancel *cancel, struct error *error)
{
	struct download *download;
	struct ledger ledger;

	ledger_start(&ledger);

	enum store_result result = download_open(store, key, &download, cancel, &ledger, error);

	if (result != STORE_OK)
		return result;

	bool is_readable = download_check(download, error);

	if (is_readable && download_can_seek(download)) {
		uint64_t end = object->size = download_size(download);
		const struct download_range range = { end - least(end, size), end };

		is_readable = download_append(download, range, tail, cancel, &ledger, error);
		if (!is_readable && error->kind != ERROR_CORRUPT && error->kind != ERROR_REPLACED)
			result = STORE_FAILED;
	}
	if (!is_readable)
		object->size = 0;
	download_close(download);
	return result;
}

enum store_result store_stat_tail(struct store *store, const char *key, struct store_object *object,
				  size_t size, struct buffer *tail, struct cancel *cancel,
				  struct error *error)
{
	bool is_encrypted = store_is_encrypted(store);
	struct look look = { .tail_size = is_encrypted ? 0 : size, .tail = tail };
	struct lone_operation lone;

	*object = (struct store_object){ 0 };
	if (!start(&lone, store, key, "stat", cancel, error))
		return STORE_FAILED;

	enum store_result result = look_with_retries(&lone, &look);

	if (result == STORE_OK) {
		object->size = look.version.size == STORE_UNSIZED ? 0 : look.version.size;
		object->modified = look.version.modified;
	}
	if (finish(&lone, result) != STORE_OK || !is_encrypted)
		return result;
	object->size = encryption_plain_size(object->size);
	return size > 0 ? read_encrypted_tail(store, key, object, size, tail, cancel, error) : STORE_OK;
}

enum store_result store_stat(struct store *store, const char *key, struct store_object *object,
			     struct cancel *cancel, struct error *error)
{
	return store_stat_tail(store, key, object, 0, NULL, cancel, error);
}

enum store_result store_match(struct store *store, struct strings *prefixes, char **matched,
			      struct cancel *cancel, struct error *error)
{
	struct lone_operation lone;

	*matched = NULL;
	if (!start(&lone, store, NULL, "match", cancel, error))
		return STORE_FAILED;
	return finish(&lone,
		      CALL_WITH_RETRIES(&lone.call, lone.driver->match(&lone.call, prefixes, matched)));
}

enum store_result store_reserve(struct store *store, const char *key, bool replaces, uint64_t bytes,
				struct cancel *cancel, struct error *error)
{
	const struct multipart_driver *driver = store->backend->driver->multipart;
	struct multipart upload = { .size = STORE_UNSIZED, .overwrite = replaces };
	struct lone_operation lone;

	if (!driver || !driver->reserve)
		return STORE_OK;
	if (!start(&lone, store, key, "reserve", cancel, error))
		return STORE_FAILED;

	enum store_result result = CALL_WITH_RETRIES(&lone.call, driver->reserve(&lone.call, &upload, bytes));

	free(upload.id);
	return finish(&lone, result);
}

/* Most servers would remove any version, so each attempt looks first. */
static enum store_result try_to_remove(struct lone_operation *lone, const struct store_version *only)
{
	struct call *call = &lone->call;
	struct look look = { 0 };

	if (!only)
		return lone->driver->remove(call, NULL);

	enum store_result result = lone->driver->stat(call, &look);

	if (result != STORE_OK)
		return result;
	return driver_same_version(only, &look.version) ? lone->driver->remove(call, only) : STORE_EXISTS;
}

enum store_result store_remove_version(struct store *store, const char *key,
				       const struct store_version *version, struct cancel *cancel,
				       struct error *error)
{
	struct lone_operation lone;

	if (store_has(store, STORE_IMMUTABLE)) {
		error_set(error, ERROR_FAILED, "cannot remove anything from %s: %s", store->name,
			  store_limitation(store));
		return STORE_FAILED;
	}
	if (!start(&lone, store, key, "remove", cancel, error))
		return STORE_FAILED;

	enum store_result result = CALL_WITH_RETRIES(&lone.call, try_to_remove(&lone, version));

	/* After an attempt whose reply was lost, it is gone because of that attempt. */
	return finish(&lone, result == STORE_MISSING && lone.call.retry.retries > 0 ? STORE_OK : result);
}

enum store_result store_remove(struct store *store, const char *key, struct cancel *cancel,
			       struct error *error)
{
	return store_remove_version(store, key, NULL, cancel, error);
}

bool store_sweep(struct store *store, const char *prefix, int64_t before, bool dry_run, struct strings *swept,
		 struct cancel *cancel, struct error *error)
{
	struct sweep sweep = { .prefix = prefix, .before = before, .dry_run = dry_run, .swept = swept };
	struct lone_operation lone;

	if (!store->backend->driver->sweep || store_has(store, STORE_ONE_OBJECT))
		return true;
	if (!start(&lone, store, NULL, "sweep", cancel, error))
		return false;
	return finish(&lone, lone.driver->sweep(&lone.call, &sweep) ? STORE_OK : STORE_FAILED) == STORE_OK;
}

enum store_result store_list_encrypted(struct store *clear, struct strings *fingerprints,
				       struct cancel *cancel, struct error *error)
{
	struct store *directory = store_open_nested(clear, NAMING_ENCRYPTED);
	struct store_listing listing = { 0 };
	enum store_result result = store_list(directory, "", &listing, cancel, error);

	for (size_t i = 0; i < listing.nested.count; i++) {
		const char *name = listing.nested.items[i];

		if (strspn(name, "0123456789abcdef") == AGE_FINGERPRINT_LENGTH &&
		    !name[AGE_FINGERPRINT_LENGTH])
			strings_add(fingerprints, name);
	}
	store_listing_free(&listing);
	store_close(directory);
	return result;
}
