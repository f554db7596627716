/*
 * Each object has a place in each store, and is read from the first that has not been found wanting. If all
 * the stores are on this machine the caller reads in place; otherwise a prefetch does, from either kind.
 */
#include "cachepipe/store/transfer/gather.h"

#include <stdlib.h>

#include "cachepipe/base/number.h"
#include "store/transfer/prefetch.h"

#define NO_OBJECT SIZE_MAX
#define LOCAL_STEP (128 * KIB)

/* One object in one store. */
struct place {
	struct operation operation; /* Started when it is first asked for. */
	bool started;
	atomic_bool lacks_object;
	_Atomic uint64_t delivered;
};

struct gather {
	struct gather_plan plan;
	struct cancel *cancel;
	pthread_mutex_t starting; /* Guards each place's `started`. */
	struct place *places;     /* For each object, one for each store. */
	atomic_size_t missing;
	bool failed;
	struct error failure;

	struct prefetch *prefetch;                 /* NULL when reading in place. */
	struct prefetch_range *range, *ranges_end; /* What is left to read in place. */
	struct prefetch_range ranges[];
};

static bool start_operation(struct gather *gather, struct place *place, size_t object, size_t store,
			    struct error *error)
{
	pthread_mutex_lock(&gather->starting);
	if (!place->started)
		place->started =
			operation_start(&place->operation, gather->plan.stores[store],
					gather->plan.objects[object].key, "download", SPAN_DATA, error);

	bool started = place->started;

	pthread_mutex_unlock(&gather->starting);
	return started;
}

static bool read_and_report(struct call *call, struct local_file *file, uint64_t offset, void *data,
			    size_t size)
{
	struct span span;
	size_t got = 0;

	call_start_request(call, &span, "read", SPAN_DATA, offset, size);

	bool ok = call->operation->backend->driver->local->read(call, file, offset, data, size, &got);

	span.bytes = got;
	monitor_finish(&span, ok ? "ok" : call->error->message);
	return ok;
}

/* Without `deliver`, the fetch's context is the memory that the bytes are for. */
static bool deliver_file(struct call *call, struct local_file *file, struct remote_fetch *fetch)
{
	uint8_t step[LOCAL_STEP];

	while (fetch->start < fetch->end) {
		size_t size =
			(size_t)least(fetch->end - fetch->start, fetch->deliver ? sizeof(step) : SIZE_MAX);

		if (!read_and_report(call, file, fetch->start, fetch->deliver ? step : fetch->context, size))
			return false;
		if (fetch->deliver && !fetch->deliver(fetch->context, step, size, call->error))
			return false;
		fetch->start += size;
	}
	return true;
}

static enum store_result get_local(struct call *call, struct remote_fetch *fetch)
{
	const struct local_driver *local = call->operation->backend->driver->local;
	struct local_file file = { .fd = -1 };
	enum store_result result = local->open(call, &file);

	if (result == STORE_OK && file.version.size != fetch->version.size)
		result = STORE_MISSING;
	if (result == STORE_OK && !deliver_file(call, &file, fetch))
		result = STORE_FAILED;
	local->close(&file);
	return result;
}

/* STORE_MISSING also if the object there has another size. */
static enum store_result get_from(struct place *place, struct call *call, struct remote_fetch *fetch)
{
	const struct driver *driver = place->operation.backend->driver;
	uint64_t start = fetch->start;

	call->operation = &place->operation;

	enum store_result result = driver->local ? get_local(call, fetch) : driver->remote->get(call, fetch);

	place->delivered += fetch->start - start;
	if (result == STORE_FAILED && call->error->kind == ERROR_CHANGED && !cancel_raised(call->cancel))
		return STORE_MISSING;
	return result;
}

static enum store_result report_missing(struct gather *gather, size_t object, struct error *error)
{
	size_t first = NO_OBJECT;

	/* All connections name the object that was missed first. */
	if (atomic_compare_exchange_strong(&gather->missing, &first, object))
		first = object;
	error_set(error, ERROR_CORRUPT, "%s is missing or cut short in %s%s", gather->plan.objects[first].key,
		  store_name(gather->plan.stores[0]),
		  gather->plan.store_count > 1 ? ", and in the other stores" : "");
	return STORE_MISSING;
}

static enum store_result get_piece(void *context, size_t object, struct call *call,
				   struct remote_fetch *fetch)
{
	struct gather *gather = context;
	bool was_denied = false;

	fetch->pinned = true;
	fetch->version = (struct store_version){ .size = gather->plan.objects[object].size };
	for (size_t store = 0; store < gather->plan.store_count; store++) {
		struct place *place = &gather->places[object * gather->plan.store_count + store];

		if (place->lacks_object)
			continue;
		if (!start_operation(gather, place, object, store, call->error))
			return STORE_FAILED;

		enum store_result result = get_from(place, call, fetch);

		was_denied = result == STORE_FAILED && call_explain_denial(call) == STORE_MISSING;
		if (result != STORE_MISSING && !was_denied)
			return result;
		place->lacks_object = true;
		call->retry = (struct retry){ 0 };
	}
	if (was_denied)
		warning(call->operation->backend->config.warnings, "%s", call->error->message);
	return report_missing(gather, object, call->error);
}

static bool copy_ranges(struct gather *gather, struct error *error)
{
	const struct gather_plan *plan = &gather->plan;
	struct prefetch_range *end = gather->ranges;

	for (const struct gather_range *range = plan->ranges; range < plan->ranges + plan->range_count;
	     range++) {
		if (range->object >= plan->object_count || range->end > plan->objects[range->object].size)
			return fail(error, ERROR_CORRUPT, "a range lies outside its object");
		if (range->start >= range->end)
			continue;
		if (end > gather->ranges && end[-1].object == range->object && end[-1].end == range->start)
			end[-1].end = range->end;
		else
			*end++ = (struct prefetch_range){ range->object, range->start, range->end };
	}
	gather->range = gather->ranges;
	gather->ranges_end = end;
	return true;
}

static bool start_prefetch(struct gather *gather, const struct store_budget *budget,
			   const struct ledger *ledger, struct error *error)
{
	struct prefetch_plan plan = { .ranges = gather->ranges,
				      .count = (size_t)(gather->ranges_end - gather->ranges),
				      .get = get_piece,
				      .context = gather };
	bool in_place = !budget->spill->always;

	for (size_t i = 0; i < gather->plan.store_count; i++) {
		const struct backend *backend = gather->plan.stores[i]->backend;

		in_place &= backend->driver->local != NULL;
		plan.is_serial |= backend_has(backend, DRIVER_IGNORES_RANGES);
	}
	if (in_place || plan.count == 0)
		return true;
	gather->prefetch = prefetch_open(&plan, budget, gather->cancel, ledger, error);
	return gather->prefetch != NULL;
}

struct gather *gather_open(const struct gather_plan *plan, const struct store_budget *budget,
			   struct cancel *cancel, const struct ledger *ledger, struct error *error)
{
	struct gather *gather = calloc(1, sizeof(*gather) + plan->range_count * sizeof(*gather->ranges));
	struct place *places = calloc(plan->object_count * plan->store_count + 1, sizeof(*places));

	if (!gather || !places) {
		free(gather);
		free(places);
		(void)fail_memory(error);
		return NULL;
	}
	gather->plan = *plan;
	gather->cancel = cancel;
	gather->starting = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	gather->places = places;
	gather->missing = NO_OBJECT;
	if (copy_ranges(gather, error) && start_prefetch(gather, budget, ledger, error))
		return gather;
	gather_close(gather);
	return NULL;
}

static bool read_in_place(struct gather *gather, uint8_t *data, size_t size, size_t *got, struct error *error)
{
	while (*got < size && gather->range < gather->ranges_end) {
		struct prefetch_range *range = gather->range;
		size_t step = (size_t)least(size - *got, range->end - range->start);
		struct call call = { .cancel = gather->cancel, .error = error };
		struct remote_fetch fetch = { .start = range->start,
					      .end = range->start + step,
					      .context = data + *got };

		if (get_piece(gather, range->object, &call, &fetch) != STORE_OK)
			return false;
		*got += step;
		range->start += step;
		if (range->start == range->end)
			gather->range++;
	}
	return true;
}

enum store_result gather_read(struct gather *gather, void *data, size_t size, size_t *got,
			      struct ledger *ledger, struct error *error)
{
	bool ok = cancel_check(gather->cancel, error);

	*got = 0;
	if (ok && gather->prefetch)
		ok = prefetch_read(gather->prefetch, data, size, got, ledger, error);
	else if (ok)
		ok = read_in_place(gather, data, size, got, error);
	ledger_tap(ledger, STAGE_NETWORK);
	if (ok)
		return STORE_OK;
	if (gather->missing != NO_OBJECT && error->kind == ERROR_CORRUPT)
		return STORE_MISSING;
	gather->failed = true;
	gather->failure = *error;
	return STORE_FAILED;
}

size_t gather_missing(const struct gather *gather)
{
	return gather->missing;
}

void gather_close(struct gather *gather)
{
	if (!gather)
		return;
	prefetch_close(gather->prefetch);
	for (size_t i = 0; i < gather->plan.object_count * gather->plan.store_count; i++) {
		struct place *place = &gather->places[i];

		if (!place->started)
			continue;
		place->operation.span.size = place->operation.span.bytes = place->delivered;
		operation_finish(&place->operation, gather->failed ? &gather->failure : NULL);
	}
	pthread_mutex_destroy(&gather->starting);
	free(gather->places);
	free(gather);
}
