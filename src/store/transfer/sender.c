#include "store/transfer/sender.h"

static bool read_body(void *context, uint64_t offset, void *data, size_t size, size_t *got,
		      struct error *error)
{
	struct sender_body *body = context;

	return staging_read(body->staging, offset, data, size, got, body->ledger, error);
}

void sender_body_init(struct sender_body *body, struct staging *staging, struct ledger *ledger)
{
	*body = (struct sender_body){
		.source = { .read = read_body, .context = body, .size = staging_size(staging) },
		.staging = staging,
		.ledger = ledger,
	};
}

bool sender_took_key(const struct call *call, uint64_t size)
{
	struct error ignored;
	struct call look = { .operation = call->operation, .cancel = call->cancel, .error = &ignored };
	struct store_object object = { 0 };

	return call->repeats > call->corrections &&
	       call->operation->store->driver->stat(&look, &object) == STORE_OK && object.size == size;
}

enum store_result sender_put(struct upload *upload, struct staging *staging, struct ledger *ledger,
			     struct error *error)
{
	const struct remote_driver *remote = upload->operation.store->driver->remote;
	struct call call = { .operation = &upload->operation, .cancel = &upload->cancel, .error = error };
	struct sender_body body;
	enum store_result result;

	sender_body_init(&body, staging, ledger);
	do {
		result = remote->put(&call, &body.source, upload->overwrite);
		staging_processed(staging);
	} while (result == STORE_FAILED && call_retry(&call));
	return result == STORE_EXISTS && sender_took_key(&call, body.source.size) ? STORE_OK : result;
}

void sender_fail(struct upload *upload, const struct error *error)
{
	if (!cancel_raised(&upload->cancel))
		cancel_raise(upload->cancel.parent, error);
}
