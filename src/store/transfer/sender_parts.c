/*
 * Uploading in parts. The caller fills one slot after another; each full one is queued for a connection,
 * which frees it once the store has the part. An archive that fits in the first slot is a single PUT instead.
 */
#include <stdlib.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/base/number.h"
#include "cachepipe/base/thread.h"
#include "store/transfer/sender.h"

#define FIRST_MEMORY (256 * KIB)
#define CONNECTION_MEMORY (256 * KIB)

/* Parts that are too large for memory wait in this many files. */
#define SPILLED_SLOTS 4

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

	/* One for each part that was queued; NULL until it is sent, and if the driver gives none. */
	struct strings receipts;
	struct multipart multipart;
	enum {
		NOT_BEGUN,
		BEGINNING,
		BEGUN
	} phase;
	bool dropped; /* By the store, as some do when another writer's upload completes. */
};

static const struct multipart_driver *driver_of(const struct parts *parts)
{
	return parts->upload.operation.backend->driver->multipart;
}

static bool open_parts(struct upload *upload, uint64_t size_bound, struct error *error)
{
	struct parts *parts = (struct parts *)upload;
	const struct store_budget *budget = &upload->budget;

	gate_init(&parts->gate, &upload->cancel);
	parts->multipart.size = STORE_UNSIZED;

	/* Some stores reject parts of unequal size, so the size is settled before the first. */
	parts->part_size = sender_part_size(upload, size_bound, error);
	if (parts->part_size == 0)
		return false;
	upload->capacity = (uint64_t)parts->part_size * driver_of(parts)->limits->count;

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
	parts->slots = memory_new(count, sizeof(*parts->slots));
	parts->connections = memory_new(count, sizeof(*parts->connections));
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
	gate_lock(&parts->gate);

	bool first = parts->phase == NOT_BEGUN;

	if (first)
		parts->phase = BEGINNING;
	while (!first && parts->phase != BEGUN && gate_wait(&parts->gate))
		;
	gate_unlock(&parts->gate);
	if (!first)
		return cancel_check(&parts->upload.cancel, error);
	if (sender_begin(&parts->upload, &parts->multipart, error) != STORE_OK)
		return false;
	gate_lock(&parts->gate);
	parts->phase = BEGUN;
	gate_broadcast(&parts->gate);
	gate_unlock(&parts->gate);
	return true;
}

static bool is_dropped(struct parts *parts)
{
	gate_lock(&parts->gate);

	bool dropped = parts->dropped;

	gate_unlock(&parts->gate);
	return dropped;
}

static enum store_result put_once(struct parts *parts, struct call *call, const struct slot *slot,
				  struct part *part)
{
	enum store_result result = driver_of(parts)->put(call, &parts->multipart, part);

	staging_processed(slot->staging);
	return result;
}

static enum store_result send_part(struct parts *parts, const struct slot *slot, char **receipt,
				   struct ledger *ledger, struct error *error)
{
	struct call call = sender_call(&parts->upload, error);
	struct sender_body body;
	struct part part = { .number = slot->number,
			     .offset = (uint64_t)(slot->number - 1) * parts->part_size,
			     .source = &body.source };

	if (!begin_once(parts, error))
		return STORE_FAILED;
	if (is_dropped(parts))
		return STORE_MISSING;
	sender_body_init(&body, slot->staging, ledger);
	body.gauge = &parts->upload.gauge;
	body.source.sent = &body.gauge->sent;
	body.gauge->sending++;

	enum store_result result = CALL_WITH_RETRIES(&call, put_once(parts, &call, slot, &part));

	body.gauge->sending--;
	*receipt = part.receipt;
	return result;
}

/*
 * On a full link a part waits for those before it as surely as in a queue, only inside the network. Unless it
 * adopts their ledger, the packing that went on meanwhile would be blamed for time that it did not cost.
 */
static void charge_part(struct parts *parts, const struct slot *slot, int64_t began, struct ledger *ledger)
{
	double rate = (double)slot->size / (double)(ledger->until - began + 1);

	if (rate * GAUGE_CROWDED < parts->best_rate && parts->finished.until > began)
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
		char *receipt = NULL;
		int64_t began = connection->ledger.until;
		enum store_result result = send_part(parts, slot, &receipt, &connection->ledger, &error);

		if (result == STORE_FAILED) {
			sender_fail(&parts->upload, &error);
			return;
		}
		staging_reset(slot->staging);
		ledger_tap(&connection->ledger, STAGE_NETWORK);

		gate_lock(&parts->gate);
		charge_part(parts, slot, began, &connection->ledger);
		parts->receipts.items[slot->number - 1] = receipt;
		parts->dropped |= result == STORE_MISSING;
		parts->finished = slot->ledger = connection->ledger;
		parts->unsent--;
		slot->state = SLOT_FREE;
		gate_broadcast(&parts->gate);
		gate_unlock(&parts->gate);
	}
}

/* Slots keep their memory, and the first free one is taken, so the last one used tells how much there is. */
static void note_queued(struct parts *parts, const struct slot *slot)
{
	struct upload *upload = &parts->upload;
	size_t used_slots = (size_t)(slot - parts->slots) + 1;

	upload->gauge.ready += parts->filled;
	upload->memory =
		least(most(upload->memory, (used_slots + 1) * parts->part_size), upload->budget.memory);
}

static bool queue_part(struct parts *parts, struct ledger *ledger, struct error *error)
{
	struct slot *slot = parts->filling;

	staging_seal(slot->staging, ledger);
	ledger_tap(ledger, STAGE_NETWORK);
	gate_lock(&parts->gate);

	*array_add(&parts->receipts) = NULL;
	slot->number = parts->receipts.count;
	slot->size = parts->filled;
	slot->ledger = *ledger;
	slot->state = SLOT_QUEUED;
	parts->unsent++;
	gate_broadcast(&parts->gate);

	bool all_busy = parts->unsent > parts->started;

	gate_unlock(&parts->gate);
	note_queued(parts, slot);
	parts->filling = NULL;
	parts->filled = 0;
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
	struct call call = sender_call(&parts->upload, error);
	struct look look = { 0 };
	int64_t begun = parts->multipart.begun;
	enum store_result result =
		CALL_WITH_RETRIES(&call, call.operation->backend->driver->stat(&call, &look));
	bool may_be_older = begun == 0 || look.version.modified < begun;

	if (result == STORE_OK && parts->upload.overwrite && may_be_older)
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
	struct call call = sender_call(&parts->upload, error);
	enum store_result result = STORE_MISSING;

	if (parts->started == 0) {
		staging_seal(parts->slots[0].staging, ledger);
		return sender_put(upload, parts->slots[0].staging, ledger, error);
	}
	if ((parts->filling && !queue_part(parts, ledger, error)) || !await_parts(parts, ledger, error))
		return STORE_FAILED;
	if (!is_dropped(parts))
		result = CALL_WITH_RETRIES(
			&call, driver_of(parts)->complete(&call, &parts->multipart, &parts->receipts));
	parts->completed = result == STORE_OK;
	return result == STORE_MISSING ? explain_drop(parts, error) : result;
}

static void close_parts(struct upload *upload)
{
	struct parts *parts = (struct parts *)upload;

	for (unsigned i = 0; i < parts->started; i++)
		thread_join(&parts->connections[i].thread);
	if (!parts->completed)
		sender_abort(upload, &parts->multipart);
	for (size_t i = 0; i < parts->slot_count; i++)
		staging_close(parts->slots[i].staging);
	strings_free(&parts->receipts);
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
