/* Uploading to a file or a pipe. The kernel is the buffer, so bytes are staged only if the caller insists. */
#include <stdlib.h>

#include "store/transfer/sender.h"

#define STAGING_SIZE MIB

struct local_upload {
	struct upload upload;
	struct local_file file;
	struct staging *staging;
	uint8_t *read_back;
};

static const struct local_driver *driver_of(const struct upload *upload)
{
	return upload->operation.backend->driver->local;
}

static bool open_local(struct upload *upload, uint64_t size_bound, struct error *error)
{
	struct local_upload *local = (struct local_upload *)upload;
	struct call call = sender_call(upload, error);

	(void)size_bound;
	local->file.fd = -1;
	if (upload->budget.spill->always) {
		local->read_back = malloc(STAGING_SIZE);
		if (!local->read_back)
			return fail_memory(error);
		local->staging = staging_open(STAGING_SIZE, STAGING_SIZE, upload->budget.spill,
					      &upload->cancel, error);
		if (!local->staging)
			return false;
	}
	return driver_of(upload)->create(&call, &local->file);
}

static bool write_out(struct local_upload *local, uint64_t offset, const void *data, size_t size,
		      struct error *error)
{
	struct call call = sender_call(&local->upload, error);
	struct span span;

	call_start_request(&call, &span, "write", SPAN_DATA, offset, size);

	bool ok = driver_of(&local->upload)->write(&call, &local->file, data, size);

	span.bytes = ok ? size : 0;
	monitor_finish(&span, ok ? "ok" : error->message);
	return ok;
}

static bool write_local(struct upload *upload, const void *data, size_t size, struct ledger *ledger,
			struct error *error)
{
	struct local_upload *local = (struct local_upload *)upload;

	if (!local->staging)
		return write_out(local, upload->size, data, size, error);
	for (size_t done = 0, step; done < size; done += step) {
		step = size - done < STAGING_SIZE ? size - done : STAGING_SIZE;
		if (!staging_pass(local->staging, (const uint8_t *)data + done, local->read_back, step,
				  ledger, error) ||
		    !write_out(local, upload->size + done, local->read_back, step, error))
			return false;
		staging_processed(local->staging);
	}
	return true;
}

static enum store_result commit_local(struct upload *upload, struct ledger *ledger, struct error *error)
{
	struct local_upload *local = (struct local_upload *)upload;
	struct call call = sender_call(upload, error);
	struct span span;

	(void)ledger;
	call_start_request(&call, &span, "publish", SPAN_METADATA, 0, 0);

	enum store_result result = driver_of(upload)->publish(&call, &local->file, upload->overwrite);

	monitor_finish(&span, result == STORE_FAILED ? error->message : "ok");
	return result;
}

static void close_local(struct upload *upload)
{
	struct local_upload *local = (struct local_upload *)upload;

	driver_of(upload)->close(&local->file);
	staging_close(local->staging);
	free(local->read_back);
}

const struct sender sender_local = {
	.size = sizeof(struct local_upload),
	.open = open_local,
	.write = write_local,
	.commit = commit_local,
	.close = close_local,
};
