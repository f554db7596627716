#include "cachepipe/store/transfer/download.h"

#include <stdlib.h>
#include <string.h>

#include "cachepipe/archive/wire.h"
#include "cachepipe/base/memory.h"
#include "cachepipe/base/number.h"
#include "store/transfer/range_reader.h"

/* Holds a small archive whole, and costs little more than one byte would. */
#define REMOTE_HEAD_SIZE (64 * KIB)

/* What a download from an encrypted store has besides. */
struct decrypted {
	struct encrypted_object object;
	struct plain_chunk head;
	struct plain_chunk carried; /* From one reader to the next, where the download cannot seek. */
};

struct download {
	struct operation operation;
	const struct local_driver *local; /* NULL for a remote object. */
	struct local_file file;
	uint64_t position; /* Of a pipe. */
	struct store_version version;
	bool can_seek, redirected;
	struct buffer head;          /* As it is stored. */
	struct decrypted *decrypted; /* NULL in the clear. */
	struct error refusal; /* Why the object cannot be read with this store's keys, if that is so. */

	_Atomic uint64_t delivered;
	atomic_uint requests; /* To a remote store. */
	atomic_bool failed;
	struct error failure; /* Written by whoever sets `failed`. */
};

struct download_reader {
	struct download *download;
	struct range_reader *ranges;
};

static void note_failure(struct download *download, const struct error *error)
{
	if (!atomic_exchange(&download->failed, true))
		download->failure = *error;
}

static bool read_local(struct download *download, struct call *call, uint64_t offset, void *data, size_t size,
		       size_t *got)
{
	struct span span;

	*got = 0;
	call_start_request(call, &span, "read", SPAN_DATA, offset, size);

	bool ok = download->local->read(call, &download->file, offset, data, size, got);

	span.bytes = *got;
	if (ok)
		span.size = *got;
	monitor_finish(&span, ok ? "ok" : call->error->message);
	if (!download->can_seek)
		download->position += *got;
	return ok;
}

static enum store_result open_local(struct download *download, struct call *call)
{
	struct buffer *head = &download->head;
	enum store_result result = download->local->open(call, &download->file);

	if (result != STORE_OK)
		return result;
	download->version = download->file.version;
	download->can_seek = download->version.size != STORE_UNSIZED;

	size_t wanted =
		store_is_encrypted(download->operation.store) ? ENCRYPTION_HEAD_SIZE : DOWNLOAD_HEAD_SIZE;
	bool ok = (buffer_reserve(head, wanted) || fail_memory(call->error)) &&
		  read_local(download, call, 0, head->data, wanted, &head->size);

	if (head->size < wanted)
		download->version.size = head->size;
	return ok ? STORE_OK : STORE_FAILED;
}

static bool add_to_head(void *context, const void *data, size_t size, struct error *error)
{
	return buffer_append(context, data, size) || fail_memory(error);
}

static enum store_result get(struct download *download, struct call *call, struct remote_fetch *fetch)
{
	download->requests++;
	return download->operation.backend->driver->remote->get(call, fetch);
}

static enum store_result get_piece(void *context, size_t object, struct call *call,
				   struct remote_fetch *fetch)
{
	struct download *download = context;

	(void)object;
	if (!call->operation) {
		call->operation = &download->operation;
		fetch->pinned = true;
		fetch->version = download->version;
		fetch->redirected = download->redirected;
	}

	uint64_t start = fetch->start;
	enum store_result result = get(download, call, fetch);

	download->delivered += fetch->start - start;
	return result;
}

static enum store_result open_remote(struct download *download, struct call *call)
{
	bool is_encrypted = store_is_encrypted(download->operation.store);
	struct remote_fetch fetch = { .end = is_encrypted ? ENCRYPTION_HEAD_SIZE : REMOTE_HEAD_SIZE,
				      .deliver = add_to_head,
				      .context = &download->head };

	if (!add_to_head(&download->head, "", 0, call->error))
		return STORE_FAILED;

	enum store_result result = CALL_WITH_RETRIES(call, get(download, call, &fetch));

	download->version = fetch.version;
	download->redirected = fetch.redirected;
	download->can_seek = fetch.has_ranges || download->head.size == fetch.version.size;
	return result;
}

/*
 * Refuses an object that is not encrypted as its store is. Under a key that is damage, which the next save
 * mends. A pipe or a URL may well hold a sound cache of a job with other keys, which must not be replaced.
 */
static void refuse(struct download *download, const char *reason)
{
	bool may_be_anothers = store_has(download->operation.store, STORE_ONE_OBJECT);

	error_set(&download->refusal, may_be_anothers ? ERROR_FAILED : ERROR_CORRUPT,
		  "cannot read the archive: %s", reason);
}

static void open_encrypted_head(struct download *download)
{
	const struct operation *operation = &download->operation;
	struct decrypted *decrypted = download->decrypted;
	struct error error;

	if (!encryption_open_head(operation->store->identities, &download->head, &decrypted->object,
				  &decrypted->head, &error)) {
		if (error.kind == ERROR_UNUSABLE)
			refuse(download, error.message);
		else
			download->refusal = error;
	} else if (operation->key && !age_may_be_named(&decrypted->object.payload, operation->key)) {
		decrypted->head.is_filled = false;
		error_set(&download->refusal, ERROR_UNUSABLE,
			  "it was saved under another key, and moved here");
	}
}

/* What is wrong with the object is kept for `download_check`. */
static void decrypt_head(struct download *download)
{
	const struct age_identities *identities = download->operation.store->identities;
	const struct buffer *head = &download->head;
	struct error *refusal = &download->refusal;

	if (!identities) {
		if (age_starts(head->data, head->size))
			refuse(download, "it is encrypted (give its key with --encrypt-key)");
		return;
	}

	struct decrypted *decrypted = download->decrypted = memory_new(1, sizeof(*decrypted));

	decrypted->object.stored_size = download->version.size;
	if (head->size == 0)
		(void)fail_damaged(refusal, "it is empty");
	else if (!age_starts(head->data, head->size))
		refuse(download,
		       "it is not encrypted, and a job with a key believes nothing that is in the clear");
	else
		open_encrypted_head(download);
}

enum store_result download_open(struct store *store, const char *key, struct download **opened,
				struct cancel *cancel, struct ledger *ledger, struct error *error)
{
	struct download *download = memory_new(1, sizeof(*download));

	*opened = NULL;
	if (!cancel_check(cancel, error) ||
	    !operation_start(&download->operation, store, key, "download", SPAN_DATA, error)) {
		free(download);
		return STORE_FAILED;
	}
	download->local = store->backend->driver->local;
	download->file.fd = -1;

	struct call call = { .operation = &download->operation, .cancel = cancel, .error = error };
	enum store_result result =
		download->local ? open_local(download, &call) : open_remote(download, &call);

	ledger_tap(ledger, STAGE_NETWORK);
	download->delivered = download->head.size;
	if (result == STORE_OK)
		decrypt_head(download);
	if (download->decrypted)
		ledger_tap(ledger, STAGE_CODEC);
	if (result == STORE_FAILED)
		note_failure(download, error);
	if (result == STORE_OK)
		*opened = download;
	else
		download_close(download);
	ledger_tap(ledger, STAGE_NETWORK);
	return result;
}

void download_close(struct download *download)
{
	if (!download)
		return;
	if (download->local)
		download->local->close(&download->file);
	download->operation.span.size = download->operation.span.bytes = download->delivered;
	operation_finish(&download->operation, download->failed ? &download->failure : NULL);
	buffer_free(&download->head);
	free(download->decrypted);
	free(download);
}

bool download_check(const struct download *download, struct error *error)
{
	if (download->refusal.kind == ERROR_NONE)
		return true;
	*error = download->refusal;
	return false;
}

const uint8_t *download_head(const struct download *download, size_t *size)
{
	const struct decrypted *decrypted = download->decrypted;

	if (decrypted) {
		*size = decrypted->head.is_filled ? decrypted->head.size : 0;
		return decrypted->head.bytes;
	}
	*size = download->head.size;
	return download->head.data;
}

uint64_t download_size(const struct download *download)
{
	uint64_t size = download->version.size;

	if (!download->decrypted || size == STORE_UNSIZED)
		return size;
	return age_plain_size(size - download->decrypted->object.payload.offset);
}

bool download_can_seek(const struct download *download)
{
	return download->can_seek;
}

const struct store_version *download_version(const struct download *download)
{
	return &download->version;
}

bool download_may_be_mixed(const struct download *download)
{
	return download->requests > 1 && !backend_has(download->operation.backend, DRIVER_EXACT_TAGS);
}

/* A pipe gets to `offset` only by reading what lies before it, here into `scratch`. */
static bool skip_to(struct download *download, struct call *call, uint64_t offset, void *scratch, size_t size)
{
	size_t got = 1;

	if (offset < download->position)
		return fail(call->error, ERROR_FAILED, "cannot go back in standard input");
	while (got > 0 && download->position < offset)
		if (!read_local(download, call, download->position, scratch,
				(size_t)least(size, offset - download->position), &got))
			return false;
	return true;
}

/* The head is in memory, and all of a local object is at hand. */
static bool read_in_place(void *context, size_t object, struct call *call, uint64_t offset, void *data,
			  size_t size, size_t *got)
{
	struct download *download = context;

	(void)object;
	if (offset < download->head.size) {
		*got = (size_t)least(size, download->head.size - offset);
		memcpy(data, download->head.data + offset, *got);
		return true;
	}
	call->operation = &download->operation;
	if (!download->can_seek && !skip_to(download, call, offset, data, size))
		return false;
	if (!read_local(download, call, offset, data, size, got))
		return false;
	download->delivered += *got;
	return true;
}

static struct range_reader *open_ranges(struct download *download, const struct download_range *wanted,
					size_t count, const struct store_budget *budget,
					struct cancel *cancel, const struct ledger *ledger,
					struct error *error)
{
	AUTO_FREE struct prefetch_range *ranges = memory_new(count + 1, sizeof(*ranges));
	struct decrypted *decrypted = download->decrypted;
	struct decryption decryption = { .identities = download->operation.store->identities };
	struct range_plan plan = {
		.ranges = ranges,
		.in_place_end = download->local ? download->version.size : download->head.size,
		.read_in_place = read_in_place,
		.is_serial = !download->can_seek,
		.get = get_piece,
		.context = download,
	};

	for (size_t i = 0; i < count; i++) {
		uint64_t end = least(wanted[i].end, download_size(download));

		if (wanted[i].start < end)
			ranges[plan.count++] =
				(struct prefetch_range){ .start = wanted[i].start, .end = end };
	}
	if (decrypted) {
		decryption.objects = &decrypted->object;
		decryption.object_count = 1;
		decryption.carried = download->can_seek ? NULL : &decrypted->carried;
		plan.decryption = &decryption;
	}
	return range_reader_open(&plan, budget, cancel, ledger, error);
}

struct download_reader *download_reader_open(struct download *download, const struct download_range *ranges,
					     size_t count, const struct store_budget *budget,
					     struct cancel *cancel, const struct ledger *ledger,
					     struct error *error)
{
	if (!download_check(download, error))
		return NULL;

	struct download_reader *reader = memory_new(1, sizeof(*reader));

	reader->download = download;
	reader->ranges = open_ranges(download, ranges, count, budget, cancel, ledger, error);
	if (reader->ranges)
		return reader;
	free(reader);
	return NULL;
}

bool download_read(struct download_reader *reader, void *data, size_t size, size_t *got,
		   struct ledger *ledger, struct error *error)
{
	if (range_reader_read(reader->ranges, data, size, got, ledger, error))
		return true;
	note_failure(reader->download, error);
	return false;
}

void download_reader_close(struct download_reader *reader)
{
	if (!reader)
		return;
	range_reader_close(reader->ranges);
	free(reader);
}

bool download_append(struct download *download, struct download_range range, struct buffer *bytes,
		     struct cancel *cancel, struct ledger *ledger, struct error *error)
{
	/* So few bytes are never spilled. */
	struct spill no_spill = { .directory = "/" };
	const struct store_budget budget = { .memory = 4 * MIB, .connections = 1, .spill = &no_spill };
	size_t size = (size_t)(range.end - range.start), got = 0;

	if (!buffer_reserve(bytes, size))
		return fail_memory(error);

	struct download_reader *reader =
		download_reader_open(download, &range, 1, &budget, cancel, ledger, error);
	bool ok = reader && download_read(reader, bytes->data + bytes->size, size, &got, ledger, error);

	download_reader_close(reader);
	if (ok)
		bytes->size += got;
	return ok;
}
