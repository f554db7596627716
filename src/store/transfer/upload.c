#include "cachepipe/store/transfer/upload.h"

#include <stdlib.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/base/text/units.h"
#include "store/transfer/sender.h"

static const struct sender *choose_sender(const struct driver *driver)
{
	if (driver->local)
		return &sender_local;
	if (!driver->multipart)
		return &sender_stream;
	return driver->multipart->waits_for_whole ? &sender_whole : &sender_parts;
}

struct upload *upload_open(struct store *store, const char *key, bool overwrite, uint64_t size_bound,
			   const struct store_budget *budget, struct cancel *cancel, struct error *error)
{
	const struct sender *sender = choose_sender(store->backend->driver);
	struct upload *upload = calloc(1, sender->size);

	if (!upload) {
		(void)fail_memory(error);
		return NULL;
	}
	if (!operation_start(&upload->operation, store, key, "upload", SPAN_DATA, error)) {
		free(upload);
		return NULL;
	}
	upload->sender = sender;
	upload->budget = *budget;
	upload->overwrite = overwrite;
	upload->capacity = UINT64_MAX;
	cancel_init(&upload->cancel, cancel);
	error_set(&upload->outcome, ERROR_CANCELLED, "abandoned");
	if (sender->open(upload, size_bound, error))
		return upload;
	upload->outcome = *error;
	upload_close(upload);
	return NULL;
}

uint64_t upload_capacity(const struct upload *upload)
{
	return upload->capacity;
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

bool upload_write(struct upload *upload, const void *data, size_t size, struct ledger *ledger,
		  struct error *error)
{
	bool ok = cancel_check(&upload->cancel, error) && has_room(upload, size, error) &&
		  upload->sender->write(upload, data, size, ledger, error);

	if (ok)
		upload->size += size;
	else
		upload->outcome = *error;
	ledger_tap(ledger, STAGE_NETWORK);
	return ok;
}

enum store_result upload_commit(struct upload *upload, struct ledger *ledger, struct error *error)
{
	enum store_result result = cancel_check(&upload->cancel, error)
					   ? upload->sender->commit(upload, ledger, error)
					   : STORE_FAILED;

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
	upload->sender->close(upload);
	upload->operation.span.size = upload->operation.span.bytes = upload->size;
	operation_finish(&upload->operation, upload->outcome.kind == ERROR_NONE ? NULL : &upload->outcome);
	cancel_destroy(&upload->cancel);
	free(upload);
}
