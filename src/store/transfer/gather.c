/*
 * Each object has a place in each store, and is read from the first that has not been found wanting. If all
 * the stores are on this machine the caller reads in place; otherwise a prefetch does, from either kind.
 */
#include "cachepipe/store/transfer/gather.h"

#include <stdlib.h>

#include "cachepipe/base/memory.h"
#include "cachepipe/base/number.h"
#include "store/transfer/range_reader.h"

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
	pthread_mutex_t starting; /* Guards each place's `started`. */
	struct place *places;     /* For each object, one for each store. */
	atomic_size_t missing;
	bool failed;
	struct error failure;

	struct encrypted_object *encrypted; /* One for each object; NULL in the clear. */
	struct range_reader *reader;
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
	if (result == STORE_FAILED && call->error->kind == ERROR_REPLACED && !cancel_raised(call->cancel))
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
	fetch->version =
		(struct store_version){ .size = gather->encrypted ? gather->encrypted[object].stored_size
								  : gather->plan.objects[object].size };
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

static bool read_in_place(void *context, size_t object, struct call *call, uint64_t offset, void *data,
			  size_t size, size_t *got)
{
	struct remote_fetch fetch = { .start = offset, .end = offset + size, .context = data };

	*got = size;
	return get_piece(context, object, call, &fetch) == STORE_OK;
}

static bool prepare_decryption(struct gather *gather, struct decryption *decryption, struct error *error)
{
	const struct gather_plan *plan = &gather->plan;

	gather->encrypted = calloc(plan->object_count + 1, sizeof(*gather->encrypted));
	if (!gather->encrypted)
		return fail_memory(error);
	for (size_t i = 0; i < plan->object_count; i++)
		gather->encrypted[i].stored_size = encryption_stored_size(plan->objects[i].size);
	*decryption = (struct decryption){ .identities = plan->stores[0]->identities,
					   .objects = gather->encrypted,
					   .object_count = plan->object_count };
	return true;
}

static bool open_reader(struct gather *gather, const struct store_budget *budget, struct cancel *cancel,
			const struct ledger *ledger, struct error *error)
{
	const struct gather_plan *wanted = &gather->plan;
	AUTO_FREE struct prefetch_range *ranges = memory_new(wanted->range_count + 1, sizeof(*ranges));
	struct decryption decryption;
	struct range_plan plan = { .ranges = ranges,
				   .in_place_end = budget->spill->always ? 0 : UINT64_MAX,
				   .read_in_place = read_in_place,
				   .get = get_piece,
				   .context = gather };

	for (size_t i = 0; i < wanted->range_count; i++) {
		const struct gather_range *range = &wanted->ranges[i];

		if (range->object >= wanted->object_count || range->end > wanted->objects[range->object].size)
			return fail(error, ERROR_CORRUPT, "a range lies outside its object");
		if (range->start < range->end)
			ranges[plan.count++] =
				(struct prefetch_range){ range->object, range->start, range->end };
	}
	for (size_t i = 0; i < wanted->store_count; i++) {
		const struct backend *backend = wanted->stores[i]->backend;

		if (!backend->driver->local)
			plan.in_place_end = 0;
		plan.is_serial |= backend_has(backend, DRIVER_IGNORES_RANGES);
	}
	if (wanted->store_count > 0 && store_is_encrypted(wanted->stores[0])) {
		if (!prepare_decryption(gather, &decryption, error))
			return false;
		plan.decryption = &decryption;
	}
	gather->reader = range_reader_open(&plan, budget, cancel, ledger, error);
	return gather->reader != NULL;
}

struct gather *gather_open(const struct gather_plan *plan, const struct store_budget *budget,
			   struct cancel *cancel, const struct ledger *ledger, struct error *error)
{
	struct place *places = calloc(plan->object_count * plan->store_count + 1, sizeof(*places));

	if (!places) {
		(void)fail_memory(error);
		return NULL;
	}

	struct gather *gather = memory_new(1, sizeof(*gather));

	gather->plan = *plan;
	gather->starting = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	gather->places = places;
	gather->missing = NO_OBJECT;
	if (open_reader(gather, budget, cancel, ledger, error))
		return gather;
	gather_close(gather);
	return NULL;
}

enum store_result gather_read(struct gather *gather, void *data, size_t size, size_t *got,
			      struct ledger *ledger, struct error *error)
{
	size_t damaged;

	if (range_reader_read(gather->reader, data, size, got, ledger, error))
		return STORE_OK;
	if (range_reader_met_damage(gather->reader, &damaged)) {
		error_set(error, ERROR_CORRUPT, "its pack %s is damaged: it cannot be decrypted",
			  gather->plan.objects[damaged].key);
		return STORE_MISSING;
	}
	if (gather->missing != NO_OBJECT && error->kind == ERROR_CORRUPT)
		return STORE_MISSING;
	gather->failed = true;
	gather->failure = *error;
	return STORE_FAILED;
}

size_t gather_missing(const struct gather *gather)
{
	size_t damaged;

	return range_reader_met_damage(gather->reader, &damaged) ? damaged : gather->missing;
}

bool gather_met_damage(const struct gather *gather)
{
	return range_reader_met_damage(gather->reader, &(size_t){ 0 });
}

void gather_close(struct gather *gather)
{
	if (!gather)
		return;
	range_reader_close(gather->reader);
	for (size_t i = 0; i < gather->plan.object_count * gather->plan.store_count; i++) {
		struct place *place = &gather->places[i];

		if (!place->started)
			continue;
		place->operation.span.size = place->operation.span.bytes = place->delivered;
		operation_finish(&place->operation, gather->failed ? &gather->failure : NULL);
	}
	pthread_mutex_destroy(&gather->starting);
	free(gather->encrypted);
	free(gather->places);
	free(gather);
}
