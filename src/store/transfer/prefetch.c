/*
 * The ranges are cut into pieces, which connections claim in order and write into a ring of staging buffers.
 * The reader follows the bytes of one piece as they arrive, then frees its slot for a later one.
 *
 * Large pieces save round trips. But connections that share a slow link all finish together, and the reader
 * can use only the first piece meanwhile. So pieces start small, grow with what has been claimed, and shrink
 * toward the end so that at most half of the rest is in flight; unless the link has proved so fast that a
 * round trip would cost more than the wait.
 */
#include "store/transfer/prefetch.h"

#include <stdlib.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/base/number.h"
#include "cachepipe/base/thread.h"
#include "cachepipe/pipeline/staging.h"

#define LEAST_PIECE (256 * KIB)
#define USUAL_PIECE (8 * MIB)
#define CONNECTION_MEMORY (256 * KIB)

/* A connection is worth having if it can be given this much. */
#define LEAST_CONNECTION_SHARE (2 * MIB)

/* Slots beyond one a connection, so that none idles while the reader is on the oldest piece. */
#define SPARE_SLOTS 2

/* No piece is made so small that it would arrive in less than this. */
#define LEAST_PIECE_TIME 0.06

/* A piece crawls if it is so many times slower than the last one finished, and has been for so long. */
#define CRAWL_RATIO 8
#define CRAWL_TIME 1.0
#define MAX_CRAWLS 2

struct connection {
	struct prefetch *prefetch;
	struct thread thread;
	struct ledger ledger;

	/* The piece in hand. */
	struct staging *slot;
	size_t object;
	struct call call;
	struct remote_fetch fetch;
	uint64_t asked_from;
	int64_t asked_at;
	unsigned crawls;
};

struct prefetch {
	struct prefetch_plan plan;
	struct cancel cancel; /* Raised by the first connection that fails, and on closing. */
	struct staging **slots;
	size_t slot_count;
	struct connection *connections;
	unsigned connection_limit;
	size_t largest_piece;
	bool fixed_pieces;

	/* The reader's own. */
	uint64_t offset; /* In the oldest piece. */
	bool ended;

	struct gate gate; /* Guards all below. */
	const struct prefetch_range *range, *ranges_end;
	uint64_t next; /* Where in `range` the next piece starts. */
	uint64_t bytes_claimed, bytes_left;
	size_t claimed, consumed; /* Counts of pieces. Only the reader changes `consumed`. */
	struct ledger freed_by;
	unsigned started, busy;
	double rate; /* Of the piece that finished last, in bytes a second. */
};

static double seconds_since(int64_t moment)
{
	return (double)(clock_now() - moment + 1) / SECOND;
}

static uint64_t piece_size(const struct prefetch *prefetch)
{
	uint64_t rest = prefetch->range->end - prefetch->next;

	if (prefetch->plan.is_serial)
		return rest;

	uint64_t size = prefetch->largest_piece;

	if (!prefetch->fixed_pieces) {
		uint64_t rising = LEAST_PIECE + prefetch->bytes_claimed / 4;
		uint64_t falling = prefetch->bytes_left / 2 / prefetch->connection_limit;
		uint64_t quick = (uint64_t)(prefetch->rate * LEAST_PIECE_TIME);

		size = least(size, most(least(rising, falling), most(quick, LEAST_PIECE)));
	}
	return least(size, rest);
}

static bool all_claimed(const struct prefetch *prefetch)
{
	return prefetch->range == prefetch->ranges_end;
}

static bool has_free_slot(const struct prefetch *prefetch)
{
	return prefetch->claimed - prefetch->consumed < prefetch->slot_count;
}

static void run_connection(void *context);

static bool start_connection(struct prefetch *prefetch, const struct ledger *ledger, struct error *error)
{
	struct connection *connection = &prefetch->connections[prefetch->started++];

	*connection = (struct connection){ .prefetch = prefetch, .ledger = *ledger };
	return thread_start(&connection->thread, "connection", prefetch->started, run_connection, connection,
			    error);
}

static void cut_piece(struct prefetch *prefetch, struct connection *connection)
{
	uint64_t size = piece_size(prefetch);

	connection->slot = prefetch->slots[prefetch->claimed++ % prefetch->slot_count];
	connection->object = prefetch->range->object;
	connection->fetch.start = prefetch->next;
	connection->fetch.end = prefetch->next += size;
	prefetch->bytes_claimed += size;
	prefetch->bytes_left -= size;
	prefetch->busy++;
	if (prefetch->next == prefetch->range->end && ++prefetch->range != prefetch->ranges_end)
		prefetch->next = prefetch->range->start;
}

/* False if there is nothing more to do. Starts another connection if there is work for one. */
static bool claim_piece(struct connection *connection)
{
	struct prefetch *prefetch = connection->prefetch;
	struct error error;
	bool waited = false, ok = true;

	gate_lock(&prefetch->gate);
	while (!all_claimed(prefetch) && !has_free_slot(prefetch) && gate_wait(&prefetch->gate))
		waited = true;

	bool claimed = !all_claimed(prefetch) && !cancel_raised(&prefetch->cancel);

	if (claimed) {
		if (waited)
			ledger_adopt(&connection->ledger, &prefetch->freed_by);
		cut_piece(prefetch, connection);
		if (!all_claimed(prefetch) && prefetch->busy == prefetch->started &&
		    prefetch->started < prefetch->connection_limit)
			ok = start_connection(prefetch, &connection->ledger, &error);
	}
	gate_unlock(&prefetch->gate);
	if (!ok)
		cancel_raise(&prefetch->cancel, &error);
	return claimed && ok;
}

/* While most connections are busy, a slow piece may only mean that they share a slow link. */
static bool crawls(struct connection *connection)
{
	struct prefetch *prefetch = connection->prefetch;
	double elapsed = seconds_since(connection->asked_at);

	if (elapsed < CRAWL_TIME || connection->crawls == MAX_CRAWLS || prefetch->plan.is_serial)
		return false;

	double rate = (double)(connection->fetch.start - connection->asked_from) / elapsed;
	double rest = (double)(connection->fetch.end - connection->fetch.start);

	gate_lock(&prefetch->gate);

	bool slow = prefetch->busy * 2 <= prefetch->started && rate * CRAWL_RATIO < prefetch->rate;

	gate_unlock(&prefetch->gate);
	return slow && rest > rate * CRAWL_TIME / 2;
}

static bool deliver(void *context, const void *data, size_t size, struct error *error)
{
	struct connection *connection = context;

	if (crawls(connection)) {
		connection->crawls++;
		connection->call.retry.advice = RETRY_NOW;
		return fail(error, ERROR_FAILED, "the connection is far slower than the others");
	}
	return staging_append(connection->slot, data, size, &connection->ledger, error);
}

static enum store_result ask(struct connection *connection)
{
	const struct prefetch_plan *plan = &connection->prefetch->plan;

	connection->asked_at = clock_now();
	connection->asked_from = connection->fetch.start;
	return plan->get(plan->context, connection->object, &connection->call, &connection->fetch);
}

static bool fetch_piece(struct connection *connection, struct error *error)
{
	struct prefetch *prefetch = connection->prefetch;
	struct call *call = &connection->call;

	*call = (struct call){ .cancel = &prefetch->cancel, .error = error };
	connection->crawls = 0;
	if (CALL_WITH_RETRIES(call, ask(connection)) != STORE_OK)
		return false;

	double rate = (double)(connection->fetch.start - connection->asked_from) /
		      seconds_since(connection->asked_at);

	gate_lock(&prefetch->gate);
	prefetch->rate = rate;
	prefetch->busy--;
	gate_unlock(&prefetch->gate);
	ledger_tap(&connection->ledger, STAGE_NETWORK);
	staging_seal(connection->slot, &connection->ledger);
	return true;
}

static void run_connection(void *context)
{
	struct connection *connection = context;
	struct prefetch *prefetch = connection->prefetch;
	struct error error;

	connection->fetch = (struct remote_fetch){ .deliver = deliver, .context = connection };
	while (claim_piece(connection))
		if (!fetch_piece(connection, &error))
			cancel_raise(&prefetch->cancel, &error);
}

/* Divides the budget, and returns the memory of one slot. */
static size_t divide_budget(struct prefetch *prefetch, const struct store_budget *budget)
{
	size_t memory = most(budget->memory, LEAST_CONNECTION_SHARE);

	if (prefetch->plan.is_serial) {
		prefetch->connection_limit = 1;
		prefetch->slot_count = 1;
		return least(memory, 2 * USUAL_PIECE);
	}

	/* A size that the caller chose is kept for as long as two such pieces fit. */
	size_t piece = least(budget->part_size, memory / 2 - CONNECTION_MEMORY);
	size_t connections = memory / (piece ? piece + CONNECTION_MEMORY : LEAST_CONNECTION_SHARE);

	connections = most(1, least(connections, budget->connections));
	memory -= connections * CONNECTION_MEMORY;
	prefetch->connection_limit = (unsigned)connections;
	prefetch->fixed_pieces = piece > 0;
	prefetch->largest_piece = piece ? piece : least(USUAL_PIECE, memory / (connections + SPARE_SLOTS));
	prefetch->slot_count = least(connections + SPARE_SLOTS, memory / prefetch->largest_piece);
	return prefetch->largest_piece;
}

static bool open_slots(struct prefetch *prefetch, const struct store_budget *budget, struct error *error)
{
	size_t share = divide_budget(prefetch, budget);

	/* Pages that are never touched cost nothing, whereas growing may copy. */
	size_t initial = least(share, most(prefetch->bytes_left / prefetch->slot_count, LEAST_PIECE));

	prefetch->slots = memory_new(prefetch->slot_count, sizeof(struct staging *));
	prefetch->connections = memory_new(prefetch->connection_limit, sizeof(*prefetch->connections));
	for (size_t i = 0; i < prefetch->slot_count; i++) {
		prefetch->slots[i] = staging_open(initial, share, budget->spill, &prefetch->cancel, error);
		if (!prefetch->slots[i])
			return false;
	}
	return true;
}

struct prefetch *prefetch_open(const struct prefetch_plan *plan, const struct store_budget *budget,
			       struct cancel *cancel, const struct ledger *ledger, struct error *error)
{
	struct prefetch *prefetch = memory_new(1, sizeof(*prefetch));

	*prefetch = (struct prefetch){ .plan = *plan,
				       .range = plan->ranges,
				       .ranges_end = plan->ranges + plan->count,
				       .next = plan->ranges[0].start };
	for (size_t i = 0; i < plan->count; i++)
		prefetch->bytes_left += plan->ranges[i].end - plan->ranges[i].start;
	cancel_init(&prefetch->cancel, cancel);
	gate_init(&prefetch->gate, &prefetch->cancel);

	bool ok = open_slots(prefetch, budget, error);

	gate_lock(&prefetch->gate);
	ok = ok && start_connection(prefetch, ledger, error);
	gate_unlock(&prefetch->gate);
	if (ok)
		return prefetch;
	prefetch_close(prefetch);
	return NULL;
}

static void free_slot(struct prefetch *prefetch, struct staging *slot, struct ledger *ledger)
{
	staging_reset(slot);
	prefetch->offset = 0;
	ledger_tap(ledger, STAGE_NETWORK);

	gate_lock(&prefetch->gate);
	prefetch->consumed++;
	prefetch->freed_by = *ledger;
	prefetch->ended = all_claimed(prefetch) && prefetch->consumed == prefetch->claimed;
	gate_broadcast(&prefetch->gate);
	gate_unlock(&prefetch->gate);
}

bool prefetch_read(struct prefetch *prefetch, void *data, size_t size, size_t *got, struct ledger *ledger,
		   struct error *error)
{
	for (*got = 0; *got < size && !prefetch->ended;) {
		struct staging *slot = prefetch->slots[prefetch->consumed % prefetch->slot_count];
		size_t count;

		if (!staging_read(slot, prefetch->offset, (uint8_t *)data + *got, size - *got, &count, ledger,
				  error))
			return false;
		*got += count;
		prefetch->offset += count;
		if (count > 0)
			staging_release(slot, prefetch->offset, ledger);
		else
			free_slot(prefetch, slot, ledger);
	}
	return true;
}

void prefetch_close(struct prefetch *prefetch)
{
	struct error closed;

	if (!prefetch)
		return;
	error_set(&closed, ERROR_CANCELLED, "abandoned");
	cancel_raise(&prefetch->cancel, &closed);

	/* Now that it is cancelled, no connection starts another. */
	gate_lock(&prefetch->gate);

	unsigned started = prefetch->started;

	gate_unlock(&prefetch->gate);
	for (unsigned i = 0; i < started; i++)
		thread_join(&prefetch->connections[i].thread);
	for (size_t i = 0; prefetch->slots && i < prefetch->slot_count; i++)
		staging_close(prefetch->slots[i]);
	gate_destroy(&prefetch->gate);
	cancel_destroy(&prefetch->cancel);
	free(prefetch->slots);
	free(prefetch->connections);
	free(prefetch);
}
