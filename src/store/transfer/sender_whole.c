/*
 * Uploading in parts, to a store where an upload cannot be abandoned once it is begun. The whole object is
 * staged first, spilling if it must, and the commit then sends its parts over parallel connections.
 */
#include <stdlib.h>

#include "cachepipe/base/number.h"
#include "cachepipe/base/thread.h"
#include "store/transfer/sender.h"

#define FIRST_MEMORY (256 * KIB)

struct whole {
	struct upload upload;
	struct staging *staging;
	pthread_mutex_t reading; /* A staging buffer has one reader at a time. */
	struct ledger ledger;    /* Under `reading`. */
	size_t part_size;
	struct multipart multipart;
	struct strings receipts; /* One for each part, written by the thread that sends it. */
	bool completed;
};

/* One part, as the body of a request. */
struct window {
	struct whole *whole;
	uint64_t start, size;
};

static const struct multipart_driver *driver_of(const struct whole *whole)
{
	return whole->upload.operation.backend->driver->multipart;
}

static bool open_whole(struct upload *upload, uint64_t size_bound, struct error *error)
{
	struct whole *whole = (struct whole *)upload;

	(void)size_bound;
	whole->reading = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	whole->staging = staging_open(FIRST_MEMORY, most(upload->budget.memory, FIRST_MEMORY),
				      upload->budget.spill, &upload->cancel, error);
	return whole->staging && staging_hold_all(whole->staging);
}

static bool write_whole(struct upload *upload, const void *data, size_t size, struct ledger *ledger,
			struct error *error)
{
	upload->memory = least(upload->size + size, upload->budget.memory);
	return staging_append(((struct whole *)upload)->staging, data, size, ledger, error);
}

static bool read_window(void *context, uint64_t offset, void *data, size_t size, size_t *got,
			struct error *error)
{
	const struct window *window = context;
	struct whole *whole = window->whole;

	*got = 0;
	if (offset >= window->size)
		return true;
	pthread_mutex_lock(&whole->reading);

	bool ok = staging_read(whole->staging, window->start + offset, data,
			       least(size, window->size - offset), got, &whole->ledger, error);

	staging_processed(whole->staging);
	pthread_mutex_unlock(&whole->reading);
	return ok;
}

static bool fail_as_dropped(const struct whole *whole, struct error *error)
{
	return fail(error, ERROR_FAILED, "cannot upload %s: the store dropped the unfinished upload",
		    whole->upload.operation.source);
}

static bool send_parts(void *context, size_t first, size_t end, struct error *error)
{
	struct whole *whole = context;

	for (size_t i = first; i < end; i++) {
		uint64_t start = (uint64_t)i * whole->part_size;
		struct window window = { whole, start,
					 least(whole->part_size, whole->multipart.size - start) };
		struct transport_source source = { .read = read_window,
						   .context = &window,
						   .size = window.size };
		struct part part = { .number = i + 1, .offset = start, .source = &source };
		struct call call = sender_call(&whole->upload, error);
		enum store_result result =
			CALL_WITH_RETRIES(&call, driver_of(whole)->put(&call, &whole->multipart, &part));

		whole->receipts.items[i] = part.receipt;
		if (result == STORE_OK)
			continue;
		if (result != STORE_FAILED)
			fail_as_dropped(whole, error);
		cancel_raise(&whole->upload.cancel, error);
		return false;
	}
	return true;
}

static bool cut_parts(struct whole *whole, struct error *error)
{
	uint64_t size = whole->multipart.size = staging_size(whole->staging);

	whole->part_size = sender_part_size(&whole->upload, size, error);
	if (whole->part_size == 0)
		return false;

	size_t count = size == 0 ? 1 : (size_t)((size - 1) / whole->part_size + 1);

	whole->receipts.items = memory_new(count, sizeof(char *));
	whole->receipts.count = whole->receipts.capacity = count;
	return true;
}

static enum store_result commit_whole(struct upload *upload, struct ledger *ledger, struct error *error)
{
	struct whole *whole = (struct whole *)upload;
	struct call call = sender_call(upload, error);
	unsigned connections = (unsigned)most(upload->budget.connections, 1);

	staging_seal(whole->staging, ledger);
	whole->ledger = *ledger;
	if (!cut_parts(whole, error))
		return STORE_FAILED;

	enum store_result result = sender_begin(upload, &whole->multipart, error);

	if (result != STORE_OK)
		return result;
	if (!thread_loop(whole->receipts.count, 1, connections, &upload->cancel, send_parts, whole, error))
		return STORE_FAILED;
	result = CALL_WITH_RETRIES(&call,
				   driver_of(whole)->complete(&call, &whole->multipart, &whole->receipts));
	whole->completed = result == STORE_OK;
	if (result != STORE_MISSING)
		return result;
	fail_as_dropped(whole, error);
	return STORE_FAILED;
}

static void close_whole(struct upload *upload)
{
	struct whole *whole = (struct whole *)upload;

	if (!whole->completed)
		sender_abort(upload, &whole->multipart);
	staging_close(whole->staging);
	strings_free(&whole->receipts);
	free(whole->multipart.id);
	pthread_mutex_destroy(&whole->reading);
}

const struct sender sender_whole = {
	.size = sizeof(struct whole),
	.open = open_whole,
	.write = write_whole,
	.commit = commit_whole,
	.close = close_whole,
};
