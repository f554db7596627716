/*
 * Saving an entry, which goes to the one job that reserves its name.
 *
 * Nothing can be removed from the service, so jobs that race for a key must agree on a name, or each would
 * store a copy. They derive it from the entry that they all saw under the key, if there was one. Those that
 * find the name taken wait for the winner, and store nothing.
 *
 * A reservation cannot be given back, and one whose job has died holds its name for a day. So nothing is
 * reserved until there are bytes to send, and if the winner does not finish there is a spare name to agree
 * on.
 */
#include "store/gha/upload.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/base/io.h"
#include "cachepipe/base/number.h"
#include "store/gha/entries.h"

/* A job waits for its rival for about as long as a slow upload of its own bytes would have taken. */
#define LEAST_PATIENCE (3 * SECOND)
#define MOST_PATIENCE (180 * SECOND)
#define SLOW_BYTES_A_SECOND (2 * MIB)

/* How long all saves agree on the spare generation. */
#define SPARE_PERIOD (600 * SECOND)

_Static_assert(sizeof(((struct multipart *)NULL)->generation) == GHA_GENERATION_LIMIT + 1,
	       "a generation fits in a name");

static bool name_upload(struct call *call, const struct multipart *upload, struct gha_version *version,
			struct gha_name *name)
{
	const struct operation *operation = call->operation;

	if (!gha_version_of(operation->store, version, call->error) ||
	    !gha_stem(operation->store, operation->key, name, call->error))
		return false;
	memcpy(strchr(name->text, '\0'), upload->generation, sizeof(upload->generation));
	return true;
}

static enum store_result reserve_generation(struct call *call, struct multipart *upload)
{
	struct gha_version version;
	struct gha_name name;

	upload->begun = clock_wall();
	if (!name_upload(call, upload, &version, &name))
		return STORE_FAILED;
	return gha_service_of(call)->protocol->reserve(call, &version, &name, upload);
}

/* Reserves the generation that follows `seen`, which is empty for a free key. Round 0 is the first choice. */
static enum store_result reserve_agreed(struct call *call, struct multipart *upload,
					const struct gha_name *seen, int64_t round)
{
	char text[sizeof(seen->text) + 24];
	uint8_t digest[DIGEST_SIZE];

	if (!*seen->text) {
		snprintf(upload->generation, sizeof(upload->generation), "%" PRIu32, (uint32_t)round);
		return reserve_generation(call, upload);
	}
	snprintf(text, sizeof(text), "%s %" PRId64, seen->text, round);
	if (!digest_of(text, strlen(text), digest, call->error))
		return STORE_FAILED;
	digest_hex(digest, GHA_GENERATION_LIMIT / 2, upload->generation);
	return reserve_generation(call, upload);
}

/*
 * Reserves a random generation. Only this very request can have taken that: libcurl repeats one whose
 * connection closed without a reply.
 */
static enum store_result reserve_own(struct call *call, struct multipart *upload)
{
	io_random_name(upload->generation, GHA_GENERATION_LIMIT);

	enum store_result result = reserve_generation(call, upload);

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

/* STORE_EXISTS once another entry than `seen` stands under the key. Lookups are rationed, so it looks twice.
 */
static enum store_result await_rival(struct call *call, const struct gha_name *seen, uint64_t bytes)
{
	uint64_t seconds = least(bytes / SLOW_BYTES_A_SECOND, (MOST_PATIENCE - LEAST_PATIENCE) / SECOND);
	int64_t patience = LEAST_PATIENCE + (int64_t)seconds * SECOND;
	const int64_t pauses[] = { patience / 4, patience - patience / 4 };
	struct gha_name newest;

	for (size_t i = 0; i < COUNT_OF(pauses); i++) {
		if (!pause_for(call, pauses[i]) || gha_newest(call, GHA_ASK, &newest) == STORE_FAILED)
			return STORE_FAILED;
		if (*newest.text && strcmp(newest.text, seen->text) != 0)
			return STORE_EXISTS;
	}
	return STORE_MISSING;
}

/* A new generation hides an older one only if the service can tell that it is newer. */
static bool wait_for_tick(struct call *call, const struct gha_name *seen)
{
	int64_t tick = gha_service_of(call)->protocol->tick;

	return tick == 0 || !*seen->text || pause_for(call, tick);
}

static enum store_result contend(struct call *call, struct multipart *upload, uint64_t bytes)
{
	struct gha_name seen;
	bool has_tried = upload->begun != 0;
	enum store_result result = gha_newest(call, GHA_RECALL, &seen);

	if (result == STORE_FAILED)
		return result;
	if (result == STORE_OK && !upload->overwrite)
		return STORE_EXISTS;
	if (!wait_for_tick(call, &seen))
		return STORE_FAILED;
	result = reserve_agreed(call, upload, &seen, 0);
	if (result != STORE_EXISTS)
		return result;

	/* The holder may well be this save's own earlier attempt, whose reply was lost. */
	if (has_tried)
		return reserve_own(call, upload);
	result = await_rival(call, &seen, bytes);
	if (result != STORE_MISSING)
		return result;
	result = reserve_agreed(call, upload, &seen, clock_wall() / SPARE_PERIOD);
	if (result == STORE_EXISTS)
		warning(call->operation->backend->config.warnings,
			"leaving %s to other jobs, which have reserved it", call->operation->source);
	return result;
}

static enum store_result reserve(struct call *call, struct multipart *upload, uint64_t bytes)
{
	/* A save that starts again still holds what it had reserved. */
	enum store_result result =
		gha_take_reservation(call, upload) ? STORE_OK : contend(call, upload, bytes);

	return result != STORE_OK || gha_keep_reservation(call, upload) ? result : STORE_FAILED;
}

static enum store_result begin(struct call *call, struct multipart *upload)
{
	struct gha_name seen = { "" };

	if (gha_take_reservation(call, upload))
		return STORE_OK;
	if (!upload->overwrite)
		return contend(call, upload, upload->size);

	/* An overwrite yields to nobody. A pack's name is new, so there is nothing for it to hide. */
	bool may_hide = gha_service_of(call)->protocol->tick && !call->operation->store->has_plain_names;

	if (may_hide && gha_newest(call, GHA_ASK, &seen) == STORE_FAILED)
		return STORE_FAILED;
	return wait_for_tick(call, &seen) ? reserve_own(call, upload) : STORE_FAILED;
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

	gha_forget(call);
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
	.limits = &limits,
	.waits_for_whole = true,
	.reserve = reserve,
	.begin = begin,
	.put = put,
	.complete = complete,
};
