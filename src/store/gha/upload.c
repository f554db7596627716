/*
 * A reservation cannot be given back, and one whose job has died holds its name for a day. So nothing is
 * reserved until the object is whole, and a save has more than one generation to try.
 */
#include "store/gha/upload.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/base/io.h"
#include "store/gha/entries.h"

/* How often, a second apart, a save looks whether the job that holds the first generation has finished. */
#define LOOKS_AT_RIVAL 3

/* How long all saves agree on the spare generation. */
#define SPARE_PERIOD (600 * SECOND)

/* An upload's `variant`. */
enum generation {
	GENERATION_FIRST, /* Jobs that race for a key agree on it, so that only one uploads. */

	/* For when its holder is slow or dead. They agree on this too, or all would upload. */
	GENERATION_SPARE,
	GENERATION_OWN, /* The upload's mark, which nobody else has. */
};

_Static_assert(sizeof(((struct multipart *)NULL)->mark) <= GHA_GENERATION_LIMIT + 1, "a mark fits in a name");

static bool name_upload(struct call *call, const struct multipart *upload, struct gha_version *version,
			struct gha_name *name)
{
	const struct operation *operation = call->operation;

	if (!gha_version_of(operation->store, version, call->error) ||
	    !gha_stem(operation->store, operation->key, name, call->error))
		return false;

	char *end = strchr(name->text, '\0');

	if (upload->variant == GENERATION_OWN)
		snprintf(end, GHA_GENERATION_LIMIT + 1, "%s", upload->mark);
	else
		snprintf(end, GHA_GENERATION_LIMIT + 1, "%" PRId64,
			 upload->variant == GENERATION_SPARE ? upload->begun / SPARE_PERIOD : 0);
	return true;
}

static enum store_result reserve(struct call *call, struct multipart *upload, enum generation generation)
{
	struct gha_version version;
	struct gha_name name;

	/* An earlier attempt may have reserved the last mark, and lost the reply. */
	io_random_name(upload->mark, sizeof(upload->mark) - 1);
	upload->variant = (int)generation;
	upload->begun = clock_wall();
	if (!name_upload(call, upload, &version, &name))
		return STORE_FAILED;
	return gha_service_of(call)->protocol->reserve(call, &version, &name, upload);
}

/*
 * Only this very request can have taken the name: libcurl repeats one whose connection closed without a
 * reply.
 */
static enum store_result reserve_own(struct call *call, struct multipart *upload)
{
	enum store_result result = reserve(call, upload, GENERATION_OWN);

	if (result != STORE_EXISTS)
		return result;
	call->retry.advice = RETRY_NOW;
	error_set(call->error, ERROR_FAILED,
		  "cannot reserve %s: the cache service says that every name is taken",
		  call->operation->source);
	return STORE_FAILED;
}

static bool pause_for(struct call *call, int64_t duration)
{
	return cancel_sleep(call->cancel, duration) || cancel_check(call->cancel, call->error);
}

/* The new generation hides an older one only if the service can tell that it is newer. */
static enum store_result begin_replacing(struct call *call, struct multipart *upload)
{
	int64_t tick = gha_service_of(call)->protocol->tick;
	enum store_result found = tick ? gha_find(call) : STORE_MISSING;

	if (found == STORE_FAILED || (found == STORE_OK && !pause_for(call, tick)))
		return STORE_FAILED;
	return reserve_own(call, upload);
}

static enum store_result await_rival(struct call *call)
{
	enum store_result result = STORE_MISSING;

	for (int looks = 0; result == STORE_MISSING && looks < LOOKS_AT_RIVAL; looks++)
		result = pause_for(call, SECOND) ? gha_find(call) : STORE_FAILED;
	return result;
}

static enum store_result begin(struct call *call, struct multipart *upload)
{
	if (upload->overwrite)
		return begin_replacing(call, upload);

	enum store_result found = gha_find(call);

	if (found != STORE_MISSING)
		return found == STORE_OK ? STORE_EXISTS : found;

	bool has_tried = upload->begun != 0;
	enum store_result result = reserve(call, upload, GENERATION_FIRST);

	if (result != STORE_EXISTS)
		return result;

	/* The holder may well be this save's own earlier attempt. */
	if (has_tried)
		return reserve_own(call, upload);
	found = await_rival(call);
	if (found != STORE_MISSING)
		return found == STORE_OK ? STORE_EXISTS : found;
	result = reserve(call, upload, GENERATION_SPARE);
	if (result == STORE_EXISTS)
		warning(call->operation->backend->config.warnings,
			"leaving %s to other jobs, which have reserved it", call->operation->source);
	return result;
}

static enum store_result put(struct call *call, const struct multipart *upload, struct part *part)
{
	return gha_service_of(call)->protocol->put(call, upload, part);
}

static enum store_result commit(struct call *call, const struct multipart *upload)
{
	struct gha_version version;
	struct gha_name name;

	if (!name_upload(call, upload, &version, &name))
		return STORE_FAILED;

	enum store_result result = CALL_WITH_RETRIES(
		call, gha_service_of(call)->protocol->commit(call, &version, &name, upload));

	if (result == STORE_OK)
		return result;

	/* The service refuses a second commit, so an attempt whose reply was lost may have done it. */
	struct error ignored;
	struct call aside = call_aside(call, &ignored);

	return gha_find_named(&aside, &name) == STORE_OK ? STORE_OK : result;
}

static enum store_result complete(struct call *call, const struct multipart *upload,
				  const struct strings *receipts)
{
	const struct gha_protocol *protocol = gha_service_of(call)->protocol;
	enum store_result result = protocol->join ? protocol->join(call, upload, receipts) : STORE_OK;

	/*
	 * The commit has attempts of its own, since the bytes must not be touched once it may have been made.
	 */
	struct call committing = call_aside(call, call->error);

	return result == STORE_OK ? commit(&committing, upload) : result;
}

/* Version 1 takes no larger parts, and Azure no more. */
static const struct part_limits limits = { .least_size = 64 * KIB,
					   .largest_size = 128 * MIB,
					   .count = 50000 };

const struct multipart_driver gha_multipart = {
	.limits = &limits, .waits_for_whole = true, .begin = begin, .put = put, .complete = complete
};
