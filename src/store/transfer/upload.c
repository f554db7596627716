#include "cachepipe/store/transfer/upload.h"

#include <stdlib.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/base/number.h"
#include "cachepipe/base/text/units.h"
#include "store/transfer/encryption.h"
#include "store/transfer/sender.h"

static const struct sender *choose_sender(const struct driver *driver)
{
	if (driver->local)
		return &sender_local;
	if (!driver->multipart)
		return &sender_stream;
	return driver->multipart->waits_for_whole ? &sender_whole : &sender_parts;
}

/* An object's name makes its header so much longer than the usual one. */
#define NAME_SIZE (AGE_NAMED_HEADER_SIZE - AGE_USUAL_HEADER_SIZE)

/* A cache is bound to its key. A pack needs no name, since its manifest has the digests of all its parts. */
static bool start_encrypting(struct upload *upload, struct error *error)
{
	const struct operation *operation = &upload->operation;
	const struct store *store = operation->store;

	if (!store->identity)
		return fail(error, ERROR_FAILED, "cannot encrypt %s without its key", operation->source);
	upload->encryptor = encryptor_open(store->identity, store->has_plain_names ? NULL : operation->key,
					   &upload->budget, &upload->cancel, error);
	return upload->encryptor != NULL;
}

static bool start(struct upload *upload, uint64_t size_bound, struct error *error)
{
	if (store_is_encrypted(upload->operation.store) && !start_encrypting(upload, error))
		return false;
	if (upload->encryptor && size_bound > 0)
		size_bound = encryption_stored_size(least(size_bound, INT64_MAX) + NAME_SIZE);
	upload->sender = choose_sender(upload->operation.backend->driver);
	return upload->sender->open(upload, size_bound, error);
}

struct upload *upload_open(struct store *store, const char *key, bool overwrite, uint64_t size_bound,
			   const struct store_budget *budget, struct cancel *cancel, struct error *error)
{
	struct upload *upload = memory_new(1, choose_sender(store->backend->driver)->size);

	if (!operation_start(&upload->operation, store, key, "upload", SPAN_DATA, error)) {
		free(upload);
		return NULL;
	}
	upload->budget = *budget;
	upload->overwrite = overwrite;
	upload->capacity = UINT64_MAX;
	cancel_init(&upload->cancel, cancel);
	error_set(&upload->outcome, ERROR_CANCELLED, "abandoned");
	if (start(upload, size_bound, error))
		return upload;
	upload->outcome = *error;
	upload_close(upload);
	return NULL;
}

uint64_t upload_capacity(const struct upload *upload)
{
	if (!upload->encryptor || upload->capacity == UINT64_MAX)
		return upload->capacity;
	return encryption_plain_size(upload->capacity - NAME_SIZE);
}

int64_t upload_backlog(struct upload *upload)
{
	return gauge_backlog(&upload->gauge, clock_now());
}

size_t upload_memory(const struct upload *upload)
{
	return upload->memory;
}

static bool has_room(const struct upload *upload, size_t size, struct error *error)
{
	return size <= upload->capacity - upload->size ||
	       fail(error, ERROR_REUPLOAD,
		    "cannot upload %s: it has outgrown the %s that its parts can hold (raise --part-size)",
		    upload->operation.source, units_size(upload->capacity).text);
}

/* The way to an upload's sender, for the length of one call. */
struct outlet {
	struct upload *upload;
	struct ledger *ledger;
};

static bool send_bytes(void *context, const void *data, size_t size, struct error *error)
{
	const struct outlet *outlet = context;
	struct upload *upload = outlet->upload;
	bool ok = cancel_check(&upload->cancel, error) && has_room(upload, size, error) &&
		  upload->sender->write(upload, data, size, outlet->ledger, error);

	if (ok)
		upload->size += size;
	ledger_tap(outlet->ledger, STAGE_NETWORK);
	return ok;
}

bool upload_write(struct upload *upload, const void *data, size_t size, struct ledger *ledger,
		  struct error *error)
{
	struct outlet outlet = { upload, ledger };
	const struct stream_out stored = { send_bytes, &outlet };
	bool ok = upload->encryptor ? encryptor_write(upload->encryptor, data, size, stored, ledger, error)
				    : send_bytes(&outlet, data, size, error);

	if (!ok)
		upload->outcome = *error;
	return ok;
}

enum store_result upload_commit(struct upload *upload, struct ledger *ledger, struct error *error)
{
	struct outlet outlet = { upload, ledger };
	const struct stream_out stored = { send_bytes, &outlet };
	bool is_whole = !upload->encryptor || encryptor_finish(upload->encryptor, stored, ledger, error);
	enum store_result result = STORE_FAILED;

	if (is_whole && cancel_check(&upload->cancel, error))
		result = upload->sender->commit(upload, ledger, error);
	if (result == STORE_FAILED)
		upload->outcome = *error;
	else
		upload->outcome.kind = ERROR_NONE;
	ledger_tap(ledger, STAGE_NETWORK);
	return result;
}

void upload_close(struct upload *upload)
{
	if (!upload)
		return;
	cancel_raise(&upload->cancel, &upload->outcome);
	if (upload->sender)
		upload->sender->close(upload);
	encryptor_close(upload->encryptor);
	upload->operation.span.size = upload->operation.span.bytes = upload->size;
	operation_finish(&upload->operation, upload->outcome.kind == ERROR_NONE ? NULL : &upload->outcome);
	cancel_destroy(&upload->cancel);
	free(upload);
}
