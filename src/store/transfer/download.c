#include "cachepipe/store/transfer/download.h"

#include <stdlib.h>
#include <string.h>

#include "cachepipe/base/number.h"
#include "cachepipe/pipeline/staging.h"
#include "store/transfer/prefetch.h"

/* Holds a small archive whole, and costs little more than one byte would. */
#define REMOTE_HEAD_SIZE (64 * KIB)

#define DETOUR_SIZE MIB

struct download {
	struct operation operation;
	const struct local_driver *local; /* NULL for a remote object. */
	struct local_file file;
	uint64_t position; /* Of a pipe. */
	struct store_version version;
	bool can_seek, redirected;
	struct buffer head;

	_Atomic uint64_t delivered;
	atomic_uint requests; /* To a remote store. */
	atomic_bool failed;
	struct error failure; /* Written by whoever sets `failed`. */
};

struct download_reader {
	struct download *download;
	struct cancel *cancel;
	struct prefetch *prefetch;    /* For what lies beyond the head of a remote object. */
	struct staging *detour;       /* For the rest, if all must be staged in a file. */
	struct prefetch_range *range; /* What is left of those that are read in place. */
	struct prefetch_range *ranges_end;
	struct prefetch_range ranges[];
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

	bool ok = (buffer_reserve(head, DOWNLOAD_HEAD_SIZE) || fail_memory(call->error)) &&
		  read_local(download, call, 0, head->data, DOWNLOAD_HEAD_SIZE, &head->size);

	if (head->size < DOWNLOAD_HEAD_SIZE)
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
	return get(download, call, fetch);
}

static enum store_result open_remote(struct download *download, struct call *call)
{
	struct remote_fetch fetch = { .end = REMOTE_HEAD_SIZE,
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

enum store_result download_open(struct store *store, const char *key, struct download **opened,
				struct cancel *cancel, struct ledger *ledger, struct error *error)
{
	struct download *download = calloc(1, sizeof(*download));

	*opened = NULL;
	if (!(download || fail_memory(error)) || !cancel_check(cancel, error) ||
	    !operation_start(&download->operation, store, key, "download", SPAN_DATA, error)) {
		free(download);
		return STORE_FAILED;
	}
	download->local = store->backend->driver->local;
	download->file.fd = -1;

	struct call call = { .operation = &download->operation, .cancel = cancel, .error = error };
	enum store_result result =
		download->local ? open_local(download, &call) : open_remote(download, &call);

	download->delivered = download->head.size;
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
	free(download);
}

const uint8_t *download_head(const struct download *download, size_t *size)
{
	*size = download->head.size;
	return download->head.data;
}

uint64_t download_size(const struct download *download)
{
	return download->version.size;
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

/* Copies what the ranges have between `from` and `to`, joining those that touch. Returns the copy's end. */
static struct prefetch_range *clip(const struct download_range *ranges, size_t count, uint64_t from,
				   uint64_t to, struct prefetch_range *copy)
{
	struct prefetch_range *end = copy;

	for (size_t i = 0; i < count; i++) {
		struct prefetch_range range = { .start = most(ranges[i].start, from),
						.end = least(ranges[i].end, to) };

		if (range.start >= range.end)
			continue;
		if (end > copy && end[-1].end == range.start)
			end[-1].end = range.end;
		else
			*end++ = range;
	}
	return end;
}

struct download_reader *download_reader_open(struct download *download, const struct download_range *ranges,
					     size_t count, const struct store_budget *budget,
					     struct cancel *cancel, const struct ledger *ledger,
					     struct error *error)
{
	/* The end of the head may cut one range in two. */
	struct download_reader *reader = calloc(1, sizeof(*reader) + (count + 1) * sizeof(*reader->ranges));

	if (!reader) {
		(void)fail_memory(error);
		return NULL;
	}

	uint64_t size = download->version.size;
	uint64_t in_place = download->local ? size : download->head.size;
	struct prefetch_range *remote = clip(ranges, count, 0, in_place, reader->ranges);
	size_t remote_count = (size_t)(clip(ranges, count, in_place, size, remote) - remote);
	bool ok = true;

	reader->download = download;
	reader->cancel = cancel;
	reader->range = reader->ranges;
	reader->ranges_end = remote;
	if (budget->spill->always) {
		reader->detour = staging_open(DETOUR_SIZE, DETOUR_SIZE, budget->spill, cancel, error);
		ok = reader->detour != NULL;
	}
	if (ok && remote_count > 0) {
		struct prefetch_plan plan = { .ranges = remote,
					      .count = remote_count,
					      .is_serial = !download->can_seek,
					      .get = get_piece,
					      .context = download };

		reader->prefetch = prefetch_open(&plan, budget, cancel, ledger, error);
		ok = reader->prefetch != NULL;
	}
	if (ok)
		return reader;
	download_reader_close(reader);
	return NULL;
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

/* Reads some of the current range. Gets nothing if the object ends before it does. */
static bool read_in_place(struct download_reader *reader, uint8_t *data, size_t size, size_t *got,
			  struct error *error)
{
	struct download *download = reader->download;
	struct call call = { .operation = &download->operation, .cancel = reader->cancel, .error = error };
	uint64_t offset = reader->range->start;

	size = (size_t)least(size, reader->range->end - offset);
	if (offset < download->head.size) {
		*got = (size_t)least(size, download->head.size - offset);
		memcpy(data, download->head.data + offset, *got);
		return true;
	}
	if ((!download->can_seek && !skip_to(download, &call, offset, data, size)) ||
	    !read_local(download, &call, offset, data, size, got))
		return false;
	download->delivered += *got;
	return true;
}

static bool read_ranges(struct download_reader *reader, uint8_t *data, size_t size, size_t *got,
			struct ledger *ledger, struct error *error)
{
	size_t count;

	for (; *got < size && reader->range < reader->ranges_end; *got += count) {
		if (!read_in_place(reader, data + *got, size - *got, &count, error) ||
		    (reader->detour &&
		     !staging_pass(reader->detour, data + *got, data + *got, count, ledger, error)))
			return false;
		reader->range->start += count;
		if (count == 0 || reader->range->start == reader->range->end)
			reader->range++;
	}
	if (*got == size || !reader->prefetch)
		return true;
	if (reader->detour)
		staging_processed(reader->detour);
	if (!prefetch_read(reader->prefetch, data + *got, size - *got, &count, ledger, error))
		return false;
	*got += count;
	reader->download->delivered += count;
	return true;
}

bool download_read(struct download_reader *reader, void *data, size_t size, size_t *got,
		   struct ledger *ledger, struct error *error)
{
	*got = 0;
	if (reader->detour)
		staging_processed(reader->detour);

	bool ok = cancel_check(reader->cancel, error) && read_ranges(reader, data, size, got, ledger, error);

	if (!ok)
		note_failure(reader->download, error);
	ledger_tap(ledger, STAGE_NETWORK);
	return ok;
}

void download_reader_close(struct download_reader *reader)
{
	if (!reader)
		return;
	prefetch_close(reader->prefetch);
	staging_close(reader->detour);
	free(reader);
}
