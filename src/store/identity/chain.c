/*
 * One thread at a time fetches, without the lock. The others wait for it only if they have nothing to sign
 * with. The server has the last word on expiry, since the agent's clock may be off: our own reckoning only
 * decides when to start renewing.
 */
#include "store/s3/auth/credentials.h"

#include <stdlib.h>
#include <string.h>

#include "cachepipe/base/clock.h"
#include "store/s3/auth/parse.h"
#include "store/s3/auth/source.h"

/* Credentials are renewed this long before they expire, or half way through a shorter life. */
#define MARGIN (300 * SECOND)

/* The wait after a renewal that failed, or that brought credentials which seem expired already. */
#define PAUSE (30 * SECOND)

struct source {
	const char *name;
	credentials_source *fetch;
};

static const struct source sources[] = {
	{ "the environment", credentials_local_environment },
	{ "the web identity token", credentials_sts_web_identity },
	{ "the profile", credentials_local_profile },
	{ "the container's credentials endpoint", credentials_agent_container },
	{ "the instance metadata service", credentials_agent_instance },
};

struct credentials_chain {
	struct credentials_setup setup;

	/* Not a gate, because each caller brings a cancel of its own. The lock guards all that follows. */
	pthread_mutex_t lock;
	pthread_cond_t changed;
	bool fetching;
	const struct source *source; /* The one that delivered. Renewals keep to it, and its identity. */
	struct credentials current;
	bool usable; /* `current` is there, and no server has called it expired. */
	int64_t renew_at;
	bool none; /* No source is set up. */
	uint64_t failures;
	struct error failure; /* The latest. */
};

static void wipe(char *secret)
{
	if (secret)
		explicit_bzero(secret, strlen(secret));
	free(secret);
}

void credentials_free(struct credentials *credentials)
{
	wipe(credentials->access_key);
	wipe(credentials->secret_key);
	wipe(credentials->session_token);
	*credentials = (struct credentials){ 0 };
}

struct credentials_chain *credentials_open(const struct store_config *config, struct error *error)
{
	struct credentials_chain *chain = malloc(sizeof(*chain));

	if (!chain) {
		(void)fail_memory(error);
		return NULL;
	}
	*chain = (struct credentials_chain){ .lock = PTHREAD_MUTEX_INITIALIZER,
					     .changed = PTHREAD_COND_INITIALIZER };
	if (credentials_setup_load(&chain->setup, config, error))
		return chain;
	credentials_close(chain);
	return NULL;
}

void credentials_close(struct credentials_chain *chain)
{
	if (!chain)
		return;
	credentials_free(&chain->current);
	pthread_cond_destroy(&chain->changed);
	pthread_mutex_destroy(&chain->lock);
	credentials_setup_free(&chain->setup);
	free(chain);
}

const struct credentials_settings *credentials_settings(const struct credentials_chain *chain)
{
	return &chain->setup.settings;
}

/* Asks `*source`, or if that is NULL each in turn, and leaves there the one that delivered. */
static enum credentials_result ask(const struct credentials_setup *setup, const struct source **source,
				   struct credentials *fresh, struct cancel *cancel, struct error *error)
{
	struct error looked = { .message = "found no AWS credentials" };

	for (const struct source *next = *source ? *source : sources; next < sources + COUNT_OF(sources);
	     next++) {
		enum credentials_result result = next->fetch(setup, fresh, cancel, error);

		if (result == CREDENTIALS_FOUND) {
			*source = next;
			return result;
		}
		if (!cancel_check(cancel, error))
			return CREDENTIALS_FAILED;
		if (result == CREDENTIALS_FAILED || *source) {
			error_set(error, ERROR_FAILED, "cannot %s AWS credentials from %s: %s",
				  *source ? "renew the" : "get", next->name, error->message);
			return CREDENTIALS_FAILED;
		}
		error_set(&looked, ERROR_FAILED, "%s%s %s", looked.message, next == sources ? ":" : ";",
			  error->message);
	}
	*error = looked;
	return CREDENTIALS_NONE;
}

static int64_t renewal_time(const struct credentials *credentials)
{
	int64_t life = credentials->expires - clock_wall();

	if (credentials->expires == 0)
		return INT64_MAX;
	if (life <= 0)
		return clock_now() + PAUSE;
	return clock_now() + life - (life / 2 < MARGIN ? life / 2 : MARGIN);
}

/* Called with the lock, which it lets go of meanwhile. */
static void fetch(struct credentials_chain *chain, struct cancel *cancel)
{
	const struct source *source = chain->source;
	struct credentials fresh = { .generation = chain->current.generation + 1 };
	struct error error;

	chain->fetching = true;
	pthread_mutex_unlock(&chain->lock);

	enum credentials_result result = ask(&chain->setup, &source, &fresh, cancel, &error);

	pthread_mutex_lock(&chain->lock);
	chain->fetching = false;
	pthread_cond_broadcast(&chain->changed);
	if (result == CREDENTIALS_FOUND) {
		credentials_free(&chain->current);
		chain->current = fresh;
		chain->source = source;
		chain->usable = true;
		chain->renew_at = renewal_time(&fresh);
		return;
	}
	credentials_free(&fresh);

	/* One caller's cancellation is no failure for the others, the next of whom takes over. */
	if (cancel_raised(cancel))
		return;
	chain->none = result == CREDENTIALS_NONE;
	chain->failure = error;
	chain->failures++;
	chain->renew_at = clock_now() + PAUSE;
}

static bool copy_current(const struct credentials_chain *chain, struct credentials *copy, struct error *error)
{
	const struct credentials *current = &chain->current;

	if (!credentials_parse_parts(current->access_key, current->secret_key, current->session_token, NULL,
				     copy, error)) {
		credentials_free(copy);
		return false;
	}
	copy->expires = current->expires;
	copy->generation = current->generation;
	return true;
}

static enum credentials_result get_locked(struct credentials_chain *chain, struct credentials *credentials,
					  struct cancel *cancel, struct error *error)
{
	const uint64_t failures = chain->failures;

	if (chain->usable && !chain->fetching && clock_now() >= chain->renew_at && !cancel_raised(cancel))
		fetch(chain, cancel);
	while (!chain->usable && !chain->none && chain->failures == failures) {
		if (!cancel_check(cancel, error))
			return CREDENTIALS_FAILED;
		if (chain->fetching)
			pthread_cond_wait(&chain->changed, &chain->lock);
		else
			fetch(chain, cancel);
	}

	/* Even after cancellation: the abort of an upload has to be signed. */
	if (chain->usable)
		return credentials_found_if(copy_current(chain, credentials, error));
	*error = chain->failure;
	return chain->none ? CREDENTIALS_NONE : CREDENTIALS_FAILED;
}

static void wake_waiters(void *context)
{
	struct credentials_chain *chain = context;

	pthread_mutex_lock(&chain->lock);
	pthread_cond_broadcast(&chain->changed);
	pthread_mutex_unlock(&chain->lock);
}

enum credentials_result credentials_get(struct credentials_chain *chain, struct credentials *credentials,
					struct cancel *cancel, struct error *error)
{
	struct cancel_watch watch;

	*credentials = (struct credentials){ 0 };
	cancel_watch(cancel, &watch, wake_waiters, chain);
	pthread_mutex_lock(&chain->lock);

	enum credentials_result result = get_locked(chain, credentials, cancel, error);

	pthread_mutex_unlock(&chain->lock);
	cancel_unwatch(cancel, &watch);
	return result;
}

bool credentials_expire(struct credentials_chain *chain, uint64_t generation)
{
	pthread_mutex_lock(&chain->lock);

	bool renewable = chain->source && chain->source->fetch != credentials_local_environment;

	if (renewable && generation == chain->current.generation)
		chain->usable = false;
	pthread_mutex_unlock(&chain->lock);
	return renewable;
}

const char *credentials_origin(struct credentials_chain *chain)
{
	pthread_mutex_lock(&chain->lock);

	const char *name = chain->source ? chain->source->name : NULL;

	pthread_mutex_unlock(&chain->lock);
	return name;
}
