#include "store/call.h"

#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#include "cachepipe/base/clock.h"
#include "store/driver.h"

#define FIRST_BACKOFF (100 * MILLISECOND)
#define LONGEST_BACKOFF (10 * SECOND)
#define LONGEST_RETRY_AFTER (60 * SECOND)
#define MAX_CORRECTIONS 4

bool operation_start(struct operation *operation, struct store *store, const char *key, const char *method,
		     enum span_purpose purpose, struct error *error)
{
	const char *directory = store->directory;

	store = store->whole ? store->whole : store;
	*operation = (struct operation){ .store = store };
	if (key && !store_has(store, STORE_ONE_OBJECT) &&
	    !(directory ? naming_place(directory, key, &operation->name, error)
			: naming_encode(key, &operation->name, error)))
		return false;

	const char *name = operation->name.text;
	bool slash = *name && strcmp(store->name, "/") != 0;

	operation->source = text_printf("%s%s%s", store->name, slash ? "/" : "", name);
	if (!operation->source)
		return fail_memory(error);
	operation->span = (struct span){ .event = SPAN_OPERATION,
					 .purpose = purpose,
					 .source = operation->source,
					 .backend = store->driver->backend,
					 .method = method,
					 .attempt = 1 };
	monitor_start(&operation->span);
	return true;
}

void operation_finish(struct operation *operation, const struct error *failure)
{
	monitor_finish(&operation->span, failure ? failure->message : "ok");
	free(operation->source);
	operation->source = NULL;
}

int64_t call_backoff(unsigned retry, uint32_t chance)
{
	int64_t wait = FIRST_BACKOFF;

	for (unsigned i = 1; i < retry && wait < LONGEST_BACKOFF; i++)
		wait *= 2;
	if (wait > LONGEST_BACKOFF)
		wait = LONGEST_BACKOFF;
	return wait / 2 + (int64_t)((double)wait / 2 * chance / UINT32_MAX);
}

static uint32_t draw(void)
{
	uint32_t chance;

	if (getrandom(&chance, sizeof(chance), GRND_NONBLOCK) != sizeof(chance))
		chance = (uint32_t)clock_wall() * 2654435761U;
	return chance;
}

static bool wait_to_retry(struct call *call)
{
	int64_t asked = call->retry_after < LONGEST_RETRY_AFTER ? call->retry_after : LONGEST_RETRY_AFTER;
	int64_t wait = asked + call_backoff(++call->retries, draw());

	call->retry_after = 0;
	if (call->deadline && clock_now() + wait >= call->deadline)
		return false;
	return cancel_sleep(call->cancel, wait) || cancel_check(call->cancel, call->error);
}

bool call_retry(struct call *call)
{
	enum call_advice advice = call->advice;

	call->advice = CALL_GIVE_UP;
	if (advice == CALL_GIVE_UP || !cancel_check(call->cancel, call->error))
		return false;
	call->repeats++;
	if (advice == CALL_AGAIN_NOW)
		return ++call->corrections <= MAX_CORRECTIONS;
	if (call->retries < call->operation->store->config->retries)
		return wait_to_retry(call);
	if (call->repeats > 1)
		error_set(call->error, call->error->kind, "%s (tried %u times)", call->error->message,
			  call->repeats);
	return false;
}

void call_start_request(const struct call *call, struct span *span, const char *method,
			enum span_purpose purpose, uint64_t offset, uint64_t size)
{
	*span = (struct span){ .event = SPAN_REQUEST,
			       .purpose = purpose,
			       .operation_id = call->operation->span.operation_id,
			       .source = call->operation->source,
			       .backend = call->operation->span.backend,
			       .method = method,
			       .offset = offset,
			       .size = size,
			       .attempt = call->repeats + 1 };
	monitor_start(span);
}
