/*
 * Uploading in parts. The caller fills one slot after another; each full one is queued for a connection,
 * which frees it once the store has the part. An archive that fits in the first slot is a single PUT instead.
 */
#include <stdlib.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/base/thread.h"
#include "cachepipe/base/units.h"
#include "store/transfer/sender.h"

#define LEAST_PART (5 * MIB)
#define USUAL_PART (8 * MIB)
#define LARGEST_PART (5 * GIB)
#define MAX_PARTS 10000

#define FIRST_MEMORY (256 * KIB)
#define CONNECTION_MEMORY (256 * KIB)

/* Parts that are too large for memory wait in this many files. */
#define SPILLED_SLOTS 4

/* After a signal the process has two seconds to end. */
#define ABORT_TIME (1200 * MILLISECOND)

/* A part that goes so many times slower than the fastest has been sharing a full link. */
#define CROWDED 1.3

enum slot_state {
	SLOT_FREE,
	SLOT_FILLING,
	SLOT_QUEUED,
	SLOT_SENDING
};

struct slot {
	struct staging *staging;
	enum slot_state state;
	size_t number, size;
	struct ledger ledger; /* Of whoever queued or freed it. */
};

struct connection {
	struct parts *parts;
	struct thread thread;
	struct ledger ledger;
};

struct parts {
	struct upload upload;
	size_t part_size;

	/* The caller's own. */
	struct slot *filling;
	size_t filled;
	struct connection *connections;
	unsigned connection_limit, started;
	bool completed;

	struct gate gate; /* Guards all below, but for a slot's bytes. */
	struct slot *slots;
	size_t slot_count;
	size_t unsent;          /* Parts that are queued or being sent. */
	struct ledger finished; /* Of the connection that sent the latest. */
	double best_rate;       /* Of any part, in bytes a nanosecond. */
	struct strings etags;   /* One for each part that was queued; NULL until it is sent. */
	struct multipart multipart;
	enum {
		NOT_BEGUN,
		BEGINNING,
		BEGUN
	} phase;
	bool dropped; /* By the store, as Garage does when another writer's upload completes. */
};

static const struct multipart_driver *driver_of(const struct parts *parts)
{
	return parts->upload.operation.store->driver->multipart;
}

static struct call call_of(struct parts *parts, struct error *error)
{
	return (struct call){ .operation = &parts->upload.operation,
			      .cancel = &parts->upload.cancel,
			      .error = error };
}

/* R2 rejects parts of unequal size, so the size is settled before the first. */
static bool size_parts(struct parts *parts, uint64_t size_bound, struct error *error)
{
	struct upload *upload = &parts->upload;
	size_t count = driver_limit("MAX_PARTS", MAX_PARTS);
	uint64_t size = upload->budget.part_size;

	if (size == 0 && upload->budget.memory >= 4 * USUAL_PART)
		size = USUAL_PART;
	size = size < LEAST_PART ? LEAST_PART : size > LARGEST_PART ? LARGEST_PART : size;
	if (size_bound > size * count)
		size = (size_bound / count / MIB + 1) * MIB;
	if (size > LARGEST_PART || size > SIZE_MAX / 2)
		return fail(error, ERROR_FAILED, "cannot upload %s: %s is more than %zu parts can hold",
			    upload->operation.source, units_size(size_bound).text, count);
	parts->part_size = (size_t)size;
	upload->capacity = size * count;
	return true;
}

static bool open_parts(struct upload *upload, uint64_t size_bound, struct error *error)
{
	struct parts *parts = (struct parts *)upload;
	const struct store_budget *budget = &upload->budget;

	gate_init(&parts->gate, &upload->cancel);
	if (!size_parts(parts, size_bound, error))
		return false;

	size_t count = budget->memory / (parts->part_size + CONNECTION_MEMORY);
	size_t share = parts->part_size;

	/* With fewer than two, packing and sending would take turns. */
	if (count < 2) {
		count = SPILLED_SLOTS;
		share = budget->memory / SPILLED_SLOTS + 1;
	}
	parts->connection_limit = budget->connections ? budget->connections : 1;
	if (count > (size_t)parts->connection_limit + 1)
		count = (size_t)parts->connection_limit + 1;
	parts->slots = calloc(count, sizeof(*parts->slots));
	parts->connections = calloc(count, sizeof(*parts->connections));
	if (!parts->slots || !parts->connections)
		return fail_memory(error);
	for (; parts->slot_count < count; parts->slot_count++) {
		/* Only the first may turn out to hold a small archive. */
		size_t initial = parts->slot_count == 0 ? FIRST_MEMORY : share;
		struct staging *staging = staging_open(initial, share, budget->spill, &upload->cancel, error);

		if (!staging)
			return false;
		staging_hold_all(staging);
		parts->slots[parts->slot_count].staging = staging;
	}
	return true;
}

/* The first free slot, whose memory is the likeliest to be there already; or the earliest queued part. */
static struct slot *find_slot(const struct parts *parts, enum slot_state state)
{
	struct slot *found = NULL;

	for (struct slot *slot = parts->slots; slot < parts->slots + parts->slot_count; slot++)
		if (slot->state == state &&
		    (!found || (state == SLOT_QUEUED && slot->number < found->number)))
			found = slot;
	return found;
}

/* Moves a slot on from `state` to the next. NULL on cancellation. */
static struct slot *take_slot(struct parts *parts, enum slot_state state, struct ledger *ledger)
{
	struct slot *slot;
	bool waited = false;

	gate_lock(&parts->gate);
	while (!(slot = find_slot(parts, state)) && gate_wait(&parts->gate))
		waited = true;
	if (slot) {
		slot->state = state == SLOT_FREE ? SLOT_FILLING : SLOT_SENDING;
		if (waited)
			ledger_adopt(ledger, &slot->ledger);
	}
	gate_unlock(&parts->gate);
	return slot;
}

/* The first connection to get here begins the upload, and the others wait for it. */
static bool begin_once(struct parts *parts, struct error *error)
{
	struct call call = call_of(parts, error);
	bool ok;

	gate_lock(&parts->gate);

	bool first = parts->phase == NOT_BEGUN;

	if (first)
		parts->phase = BEGINNING;
	while (!first && parts->phase != BEGUN && gate_wait(&parts->gate))
		;
	gate_unlock(&parts->gate);
	if (!first)
		return cancel_check(call.cancel, error);
	do
		ok = driver_of(parts)->begin(&call, &parts->multipart);
	while (!ok && call_retry(&call));
	if (ok) {
		gate_lock(&parts->gate);
		parts->phase = BEGUN;
		gate_broadcast(&parts->gate);
		gate_unlock(&parts->gate);
	}
	return ok;
}

static bool is_dropped(struct parts *parts)
{
	gate_lock(&parts->gate);

	bool dropped = parts->dropped;

	gate_unlock(&parts->gate);
	return dropped;
}

static enum store_result send_part(struct parts *parts, const struct slot *slot, char **etag,
				   struct ledger *ledger, struct error *error)
{
	struct call call = call_of(parts, error);
	uint64_t offset = (uint64_t)(slot->number - 1) * parts->part_size;
	struct sender_body body;
	enum store_result result;

	if (!begin_once(parts, error))
		return STORE_FAILED;
	if (is_dropped(parts))
		return STORE_MISSING;
	sender_body_init(&body, slot->staging, ledger);
	do {
		result = driver_of(parts)->put(&call, &parts->multipart, slot->number, offset, &body.source,
					       etag);
		staging_processed(slot->staging);
	} while (result == STORE_FAILED && call_retry(&call));
	return result;
}

/*
 * On a full link a part waits for those before it as surely as in a queue, only inside the network. Unless it
 * adopts their ledger, the packing that went on meanwhile would be blamed for time that it did not cost.
 */
static void charge_part(struct parts *parts, const struct slot *slot, int64_t began, struct ledger *ledger)
{
	double rate = (double)slot->size / (double)(ledger->until - began + 1);

	if (rate * CROWDED < parts->best_rate && parts->finished.until > began)
		ledger_adopt(ledger, &parts->finished);
	if (rate > parts->best_rate)
		parts->best_rate = rate;
}

static void run_connection(void *context)
{
	struct connection *connection = context;
	struct parts *parts = connection->parts;
	struct slot *slot;
	struct error error;

	while ((slot = take_slot(parts, SLOT_QUEUED, &connection->ledger))) {
		char *etag = NULL;
		int64_t began = connection->ledger.until;
		enum store_result result = send_part(parts, slot, &etag, &connection->ledger, &error);

		if (result == STORE_FAILED) {
			sender_fail(&parts->upload, &error);
			return;
		}
		staging_reset(slot->staging);
		ledger_tap(&connection->ledger, STAGE_NETWORK);

		gate_lock(&parts->gate);
		charge_part(parts, slot, began, &connection->ledger);
		parts->etags.items[slot->number - 1] = etag;
		parts->dropped |= result == STORE_MISSING;
		parts->finished = slot->ledger = connection->ledger;
		parts->unsent--;
		slot->state = SLOT_FREE;
		gate_broadcast(&parts->gate);
		gate_unlock(&parts->gate);
	}
}

static bool queue_part(struct parts *parts, struct ledger *ledger, struct error *error)
{
	struct slot *slot = parts->filling;

	staging_seal(slot->staging, ledger);
	ledger_tap(ledger, STAGE_NETWORK);
	gate_lock(&parts->gate);

	bool ok = array_grow(&parts->etags);

	if (ok) {
		parts->etags.items[parts->etags.count++] = NULL;
		slot->number = parts->etags.count;
		slot->size = parts->filled;
		slot->ledger = *ledger;
		slot->state = SLOT_QUEUED;
		parts->unsent++;
		gate_broadcast(&parts->gate);
	}

	bool all_busy = parts->unsent > parts->started;

	gate_unlock(&parts->gate);
	parts->filling = NULL;
	parts->filled = 0;
	if (!ok)
		return fail_memory(error);
	if (!all_busy || parts->started == parts->connection_limit)
		return true;

	struct connection *connection = &parts->connections[parts->started++];

	*connection = (struct connection){ .parts = parts, .ledger = *ledger };
	return thread_start(&connection->thread, "connection", parts->started, run_connection, connection,
			    error);
}

static bool write_parts(struct upload *upload, const void *data, size_t size, struct ledger *ledger,
			struct error *error)
{
	struct parts *parts = (struct parts *)upload;

	for (size_t done = 0; done < size;) {
		if (!parts->filling)
			parts->filling = take_slot(parts, SLOT_FREE, ledger);
		if (!parts->filling)
			return cancel_check(&upload->cancel, error);

		size_t room = parts->part_size - parts->filled;
		size_t step = size - done < room ? size - done : room;

		if (!staging_append(parts->filling->staging, (const uint8_t *)data + done, step, ledger,
				    error))
			return false;
		done += step;
		parts->filled += step;
		if (step == room && !queue_part(parts, ledger, error))
			return false;
	}
	return true;
}

static bool await_parts(struct parts *parts, struct ledger *ledger, struct error *error)
{
	gate_lock(&parts->gate);
	if (parts->unsent > 0) {
		while (parts->unsent > 0 && gate_wait(&parts->gate))
			;
		if (parts->unsent == 0)
			ledger_adopt(ledger, &parts->finished);
	}
	gate_unlock(&parts->gate);
	return cancel_check(&parts->upload.cancel, error);
}

/* The store has dropped the upload, which is no loss if another writer's has taken its place. */
static enum store_result explain_drop(struct parts *parts, struct error *error)
{
	struct call call = call_of(parts, error);
	struct store_object object = { 0 };
	int64_t begun = parts->multipart.begun;
	enum store_result result;

	do
		result = call.operation->store->driver->stat(&call, &object);
	while (result == STORE_FAILED && call_retry(&call));
	if (result == STORE_OK && parts->upload.overwrite && (begun == 0 || object.modified < begun))
		result = STORE_MISSING;
	if (result == STORE_MISSING)
		error_set(error, ERROR_REUPLOAD,
			  "cannot upload %s: "
			  "the store dropped the unfinished upload, for another writer or a clean-up",
			  call.operation->source);
	return result == STORE_OK ? STORE_EXISTS : STORE_FAILED;
}

static enum store_result commit_parts(struct upload *upload, struct ledger *ledger, struct error *error)
{
	struct parts *parts = (struct parts *)upload;
	struct call call = call_of(parts, error);
	enum store_result result = STORE_MISSING;

	if (parts->started == 0) {
		staging_seal(parts->slots[0].staging, ledger);
		return sender_put(upload, parts->slots[0].staging, ledger, error);
	}
	if ((parts->filling && !queue_part(parts, ledger, error)) || !await_parts(parts, ledger, error))
		return STORE_FAILED;
	if (!is_dropped(parts)) {
		do
			result = driver_of(parts)->complete(&call, &parts->multipart, &parts->etags,
							    upload->overwrite);
		while (result == STORE_FAILED && call_retry(&call));
	}
	parts->completed = result == STORE_OK;
	return result == STORE_MISSING ? explain_drop(parts, error) : result;
}

static void abort_upload(struct parts *parts)
{
	struct cancel never;
	struct error error;
	struct call call = call_of(parts, &error);
	bool ok;

	cancel_init(&never, NULL);
	call.cancel = &never;
	call.deadline = clock_now() + ABORT_TIME;
	do
		ok = driver_of(parts)->abort(&call, &parts->multipart);
	while (!ok && call_retry(&call));
	cancel_destroy(&never);
	if (!ok)
		warning(call.operation->store->config->warnings,
			"%s ('cachepipe prune' removes it after a day)", error.message);
}

static void close_parts(struct upload *upload)
{
	struct parts *parts = (struct parts *)upload;

	for (unsigned i = 0; i < parts->started; i++)
		thread_join(&parts->connections[i].thread);
	if (parts->multipart.id && !parts->completed)
		abort_upload(parts);
	for (size_t i = 0; i < parts->slot_count; i++)
		staging_close(parts->slots[i].staging);
	strings_free(&parts->etags);
	free(parts->multipart.id);
	free(parts->connections);
	free(parts->slots);
	gate_destroy(&parts->gate);
}

const struct sender sender_parts = {
	.size = sizeof(struct parts),
	.open = open_parts,
	.write = write_parts,
	.commit = commit_parts,
	.close = close_parts,
};
