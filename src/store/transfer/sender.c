#include "store/transfer/sender.h"

#include <string.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/base/io.h"
#include "cachepipe/base/number.h"
#include "cachepipe/base/text/units.h"

#define USUAL_PART (8 * MIB)

/* After a signal the process has two seconds to end. */
#define ABORT_TIME (1200 * MILLISECOND)

/* So many of an object's last bytes tell a piece of ours from another writer's. */
#define TELLING_TAIL 32

struct call sender_call(struct upload *upload, struct error *error)
{
	return (struct call){ .operation = &upload->operation, .cancel = &upload->cancel, .error = error };
}

static bool read_body(void *context, uint64_t offset, void *data, size_t size, size_t *got,
		      struct error *error)
{
	struct sender_body *body = context;

	if (body->gauge)
		gauge_time_part(body->gauge, &body->lap, offset, clock_now());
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

static bool has_size(const struct call *call, uint64_t size)
{
	struct error ignored;
	struct call aside = call_aside(call, &ignored);
	struct look look = { 0 };

	return call->operation->backend->driver->stat(&aside, &look) == STORE_OK && look.version.size == size;
}

bool sender_took_key(const struct call *call, uint64_t size)
{
	return call->retry.repeats > call->retry.corrections && has_size(call, size);
}

bool sender_kept_other_size(const struct call *call, uint64_t size, uint64_t *stored)
{
	const struct remote_driver *remote = call->operation->backend->driver->remote;
	struct error ignored;
	struct call aside = call_aside(call, &ignored);

	return remote->stored_size && remote->stored_size(&aside, stored) == STORE_OK && *stored != size;
}

void sender_remove(const struct call *call)
{
	struct error ignored;
	struct call aside = call_aside(call, &ignored);

	(void)call->operation->backend->driver->remove(&aside, NULL);
}

/*
 * Whether the object is a start of `source` and no more. One of another size may as well be another writer's.
 */
static bool is_cut_short(const struct call *call, const struct transport_source *source, uint64_t *stored)
{
	struct error ignored;
	struct call aside = call_aside(call, &ignored);
	struct buffer tail = { 0 };
	struct look look = { .tail_size = TELLING_TAIL, .tail = &tail };
	uint8_t ours[TELLING_TAIL];
	size_t got = 0;

	if (!sender_kept_other_size(call, source->size, stored) || *stored > source->size)
		return false;
	if (*stored == 0)
		return true;

	bool has_tail = call->operation->backend->driver->stat(&aside, &look) == STORE_OK &&
			look.version.size == *stored && tail.size > 0;
	bool is_ours = has_tail &&
		       source->read(source->context, *stored - tail.size, ours, tail.size, &got, &ignored) &&
		       memcmp(ours, tail.data, got) == 0;

	buffer_free(&tail);
	return is_ours;
}

static enum store_result put_once(struct call *call, struct sender_body *body, bool overwrite)
{
	enum store_result result =
		call->operation->backend->driver->remote->put(call, &body->source, overwrite);

	staging_processed(body->staging);
	return result;
}

static enum store_result put(struct upload *upload, struct sender_body *body, bool overwrite,
			     struct error *error)
{
	struct call call = sender_call(upload, error);
	enum store_result result = CALL_WITH_RETRIES(&call, put_once(&call, body, overwrite));

	return result == STORE_EXISTS && sender_took_key(&call, body->source.size) ? STORE_OK : result;
}

enum store_result sender_put(struct upload *upload, struct staging *staging, struct ledger *ledger,
			     struct error *error)
{
	struct backend *backend = upload->operation.backend;
	struct call call = sender_call(upload, error);
	struct sender_body body;
	uint64_t stored;

	sender_body_init(&body, staging, ledger);

	enum store_result result = put(upload, &body, upload->overwrite, error);

	/* The key may be taken by what an earlier upload in chunks left, and could not remove. */
	bool may_be_ours =
		result == STORE_OK || (result == STORE_EXISTS && backend_has(backend, DRIVER_SPOILS_CHUNKS));

	if (!may_be_ours || !is_cut_short(&call, &body.source, &stored))
		return result;
	warning(backend->config.warnings, "the server kept %s of the %s of %s; sending it again",
		units_size(stored).text, units_size(body.source.size).text, upload->operation.source);
	result = put(upload, &body, true, error);
	if (result == STORE_OK && !is_cut_short(&call, &body.source, &stored))
		return result;
	sender_remove(&call);
	if (result == STORE_OK)
		error_set(error, ERROR_FAILED, "cannot upload %s: the server kept only %s of %s, twice",
			  upload->operation.source, units_size(stored).text,
			  units_size(body.source.size).text);
	return STORE_FAILED;
}

size_t sender_part_size(const struct upload *upload, uint64_t size_bound, struct error *error)
{
	const struct part_limits *limits = upload->operation.backend->driver->multipart->limits;
	uint64_t size = upload->budget.part_size;

	if (size == 0)
		size = upload->budget.memory >= 4 * USUAL_PART ? USUAL_PART : USUAL_PART / 2;
	size = least(most(size, limits->least_size), limits->largest_size);
	if (size_bound > size * limits->count)
		size = (size_bound / limits->count / MIB + 1) * MIB;
	if (size <= limits->largest_size && size <= SIZE_MAX / 2)
		return (size_t)size;
	error_set(error, ERROR_FAILED, "cannot upload %s: %s is more than %zu parts can hold",
		  upload->operation.source, units_size(size_bound).text, limits->count);
	return 0;
}

enum store_result sender_begin(struct upload *upload, struct multipart *multipart, struct error *error)
{
	const struct multipart_driver *driver = upload->operation.backend->driver->multipart;
	struct call call = sender_call(upload, error);

	multipart->overwrite = upload->overwrite;
	io_random_name(multipart->mark, sizeof(multipart->mark) - 1);
	return driver->begin ? CALL_WITH_RETRIES(&call, driver->begin(&call, multipart)) : STORE_OK;
}

void sender_abort(struct upload *upload, const struct multipart *multipart)
{
	const struct backend *backend = upload->operation.backend;
	const struct multipart_driver *driver = backend->driver->multipart;
	struct cancel never;
	struct error error;
	struct call call = sender_call(upload, &error);

	if (!multipart->id || !driver->abort)
		return;
	cancel_init(&never, NULL);
	call.cancel = &never;
	call.retry.deadline = clock_now() + ABORT_TIME;
	if (CALL_WITH_RETRIES(&call, driver->abort(&call, multipart)) == STORE_FAILED)
		warning(backend->config.warnings, "%s ('cachepipe prune' removes it after a day)",
			error.message);
	cancel_destroy(&never);
}

void sender_fail(struct upload *upload, const struct error *error)
{
	if (!cancel_raised(&upload->cancel))
		cancel_raise(upload->cancel.parent, error);
}
