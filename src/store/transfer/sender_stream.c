/*
 * Uploading as one request.
 *
 * A small archive is sent when it is whole. A larger one is sent in chunks while it is made, and what has
 * been sent is kept for a retry until memory runs low; after that the disk is spared, and a failure starts
 * the job again. That second time, like every time with a server that needs the length first, the whole
 * archive is staged, spilling if it must, and only then sent.
 */
#include "cachepipe/base/number.h"
#include "cachepipe/base/text/units.h"
#include "cachepipe/base/thread.h"
#include "store/transfer/sender.h"

#define SMALL_ARCHIVE (512 * KIB)
#define FIRST_MEMORY (256 * KIB)

struct stream {
	struct upload upload;
	struct staging *staging;
	size_t share;

	/* The connection's own, until it is joined. */
	struct thread thread;
	struct ledger ledger;
	bool released;
	bool deferred; /* It has left the sending to the commit. */
	enum store_result result;
	struct error error;
};

static bool needs_length(const struct stream *stream)
{
	return backend_has(stream->upload.operation.backend, DRIVER_NEEDS_LENGTH);
}

static bool open_stream(struct upload *upload, uint64_t size_bound, struct error *error)
{
	struct stream *stream = (struct stream *)upload;

	(void)size_bound;
	stream->share = upload->budget.memory > 4 * SMALL_ARCHIVE ? upload->budget.memory : 4 * SMALL_ARCHIVE;
	stream->staging =
		staging_open(FIRST_MEMORY, stream->share, upload->budget.spill, &upload->cancel, error);
	stream->deferred = stream->staging && needs_length(stream) && staging_hold_all(stream->staging);
	return stream->staging != NULL;
}

static bool read_chunk(void *context, uint64_t offset, void *data, size_t size, size_t *got,
		       struct error *error)
{
	struct stream *stream = context;

	if (offset > stream->share / 4 * 3) {
		stream->released = true;
		staging_release(stream->staging, offset, &stream->ledger);
	}
	return staging_read(stream->staging, offset, data, size, got, &stream->ledger, error);
}

/* The server has no use for the rest, but the writer must not wait for room. */
static bool drain(struct stream *stream)
{
	uint8_t byte;
	size_t got;

	do {
		uint64_t size = staging_size(stream->staging);

		staging_release(stream->staging, size, &stream->ledger);
		if (!staging_read(stream->staging, size, &byte, 1, &got, &stream->ledger, &stream->error))
			return false;
	} while (got > 0);
	return true;
}

/* Leaves the sending to the commit, which knows the length; or to a new upload, if the start is gone. */
static enum store_result fall_back_on_length(struct stream *stream)
{
	stream->upload.operation.backend->features |= DRIVER_NEEDS_LENGTH;
	stream->deferred = staging_hold_all(stream->staging);
	stream->error.kind = ERROR_REUPLOAD;
	return stream->deferred ? STORE_OK : STORE_FAILED;
}

/* Some servers answer chunks with success, and keep an empty file. */
static enum store_result check_what_was_kept(struct stream *stream, const struct call *call)
{
	struct backend *backend = call->operation->backend;
	uint64_t size = staging_size(stream->staging), stored;

	if (!sender_kept_other_size(call, size, &stored))
		return STORE_OK;
	error_set(&stream->error, ERROR_FAILED, "the server has %s for the %s that were sent to %s in chunks",
		  units_size(stored).text, units_size(size).text, call->operation->source);
	warning(backend->config.warnings, "%s; sending them again, with their length", stream->error.message);
	backend->features |= DRIVER_SPOILS_CHUNKS;
	stream->upload.overwrite = true;

	/* Any other size may be another writer's whole archive. */
	if (stored == 0)
		sender_remove(call);
	return fall_back_on_length(stream);
}

static enum store_result send_chunks(struct stream *stream)
{
	struct upload *upload = &stream->upload;
	struct call call = sender_call(upload, &stream->error);
	struct transport_source source = {
		.read = read_chunk, .context = stream, .size = TRANSPORT_UNSIZED, .sent = &upload->gauge.sent
	};
	enum store_result result;

	for (;;) {
		result = upload->operation.backend->driver->remote->put(&call, &source, upload->overwrite);
		staging_processed(stream->staging);
		if (result != STORE_FAILED)
			break;
		if (!call_again(&call))
			return STORE_FAILED;
		if (stream->released || needs_length(stream))
			return fall_back_on_length(stream);
	}
	if (result == STORE_OK)
		return check_what_was_kept(stream, &call);
	if (!drain(stream))
		return STORE_FAILED;
	return sender_took_key(&call, staging_size(stream->staging)) ? STORE_OK : STORE_EXISTS;
}

static void run_connection(void *context)
{
	struct stream *stream = context;

	stream->result = send_chunks(stream);
	ledger_tap(&stream->ledger, STAGE_NETWORK);
	if (stream->result == STORE_FAILED)
		sender_fail(&stream->upload, &stream->error);
}

static bool write_stream(struct upload *upload, const void *data, size_t size, struct ledger *ledger,
			 struct error *error)
{
	struct stream *stream = (struct stream *)upload;

	if (!stream->thread.running && !stream->deferred && upload->size + size > SMALL_ARCHIVE) {
		stream->ledger = *ledger;
		if (!thread_start(&stream->thread, "connection", 1, run_connection, stream, error))
			return false;
	}
	if (stream->thread.running)
		upload->gauge.ready = upload->size + size;
	upload->memory = least(upload->size + size, stream->share);
	return staging_append(stream->staging, data, size, ledger, error);
}

static enum store_result commit_stream(struct upload *upload, struct ledger *ledger, struct error *error)
{
	struct stream *stream = (struct stream *)upload;

	staging_seal(stream->staging, ledger);
	if (stream->thread.running) {
		thread_join(&stream->thread);
		ledger_join(ledger, &stream->ledger);
		if (stream->result == STORE_FAILED)
			*error = stream->error;
		if (!stream->deferred)
			return stream->result;
	}
	return sender_put(upload, stream->staging, ledger, error);
}

static void close_stream(struct upload *upload)
{
	struct stream *stream = (struct stream *)upload;

	thread_join(&stream->thread);
	staging_close(stream->staging);
}

const struct sender sender_stream = {
	.size = sizeof(struct stream),
	.open = open_stream,
	.write = write_stream,
	.commit = commit_stream,
	.close = close_stream,
};
