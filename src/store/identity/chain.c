/*
 * One thread at a time fetches, without the lock. The others wait for it only if they have nothing to sign
 * with. The server has the last word on expiry, since the agent's clock may be off: our own reckoning only
 * decides when to start renewing.
 */
#include "store/identity/chain.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/base/secret.h"

/* Credentials are renewed this long before they expire, or half way through a shorter life. */
#define MARGIN (300 * SECOND)

/* The wait after a renewal that failed, or that brought credentials which seem expired already. */
#define PAUSE (30 * SECOND)

struct credentials_chain {
	const struct credentials_provider *provider;
	void *settings;

	/* Not a gate, because each caller brings a cancel of its own. The lock guards all that follows. */
	pthread_mutex_t lock;
	pthread_cond_t changed;
	bool fetching;

	/* The source that delivered. Renewals keep to it, and so to its identity. */
	const struct credentials_source *source;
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

/* In a header, a line break would start another. */
bool credentials_set_part(char **part, const char *text, const char *what, struct error *error)
{
	if (!text || !*text)
		return fail(error, ERROR_FAILED, "the %s is missing", what);
	for (const char *at = text; *at; at++)
		if (iscntrl((unsigned char)*at))
			return fail(error, ERROR_FAILED,
				    "the %s has a line break or another control character in it", what);

	AUTO_FREE char *origin = text_printf("the store's %s", what);

	secret_remember(origin, text);
	*part = text_copy(text);
	return true;
}

struct credentials_chain *credentials_chain_open(const struct credentials_provider *provider, void *settings)
{
	struct credentials_chain *chain = memory_new(1, sizeof(*chain));

	*chain = (struct credentials_chain){ .provider = provider,
					     .settings = settings,
					     .lock = PTHREAD_MUTEX_INITIALIZER,
					     .changed = PTHREAD_COND_INITIALIZER };
	return chain;
}

const void *credentials_chain_settings(const struct credentials_chain *chain)
{
	return chain->settings;
}

void credentials_close(struct credentials_chain *chain)
{
	if (!chain)
		return;
	credentials_free(&chain->current);
	pthread_cond_destroy(&chain->changed);
	pthread_mutex_destroy(&chain->lock);
	chain->provider->free_settings(chain->settings);
	free(chain);
}

/* Asks `*source`, or if that is NULL each in turn, and leaves there the one that delivered. */
static enum credentials_result ask(const struct credentials_chain *chain,
				   const struct credentials_source **source, struct credentials *fresh,
				   struct cancel *cancel, struct error *error)
{
	const struct credentials_provider *provider = chain->provider;
	const struct credentials_source *first = provider->sources, *end = first + provider->count;
	struct error looked;

	error_set(&looked, ERROR_FAILED, "found no %s credentials", provider->cloud);
	for (const struct credentials_source *next = *source ? *source : first; next < end; next++) {
		enum credentials_result result = next->fetch(chain->settings, fresh, cancel, error);

		if (result == CREDENTIALS_FOUND) {
			*source = next;
			return result;
		}
		if (!cancel_check(cancel, error))
			return CREDENTIALS_FAILED;
		if (result == CREDENTIALS_FAILED || *source)
			return credentials_failed(error, "cannot %s %s credentials from %s: %s",
						  *source ? "renew the" : "get", provider->cloud, next->name,
						  error->message);
		error_set(&looked, ERROR_FAILED, "%s%s %s", looked.message, next == first ? ":" : ";",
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
	const struct credentials_source *source = chain->source;
	struct credentials fresh = { .generation = chain->current.generation + 1 };
	struct error error;

	chain->fetching = true;
	pthread_mutex_unlock(&chain->lock);

	enum credentials_result result = ask(chain, &source, &fresh, cancel, &error);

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

static char *copy_part(const char *part)
{
	return part ? text_copy(part) : NULL;
}

static struct credentials copy_credentials(const struct credentials *original)
{
	return (struct credentials){ .access_key = copy_part(original->access_key),
				     .secret_key = copy_part(original->secret_key),
				     .session_token = copy_part(original->session_token),
				     .expires = original->expires,
				     .generation = original->generation };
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
	if (chain->usable) {
		*credentials = copy_credentials(&chain->current);
		return CREDENTIALS_FOUND;
	}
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

	bool renewable = chain->source && !chain->source->fixed;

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
