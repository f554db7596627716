#include "store/s3/auth/credentials.h"

#include <stdlib.h>

#include "cachepipe/base/memory.h"
#include "store/s3/auth/source.h"

static const struct credentials_source sources[] = {
	{ "the environment", credentials_local_environment, .fixed = true },
	{ "the web identity token", credentials_sts_web_identity, .fixed = false },
	{ "the profile", credentials_local_profile, .fixed = false },
	{ "the container's credentials endpoint", credentials_agent_container, .fixed = false },
	{ "the instance metadata service", credentials_agent_instance, .fixed = false },
};

static void free_setup(void *setup)
{
	credentials_setup_free(setup);
	free(setup);
}

static const struct credentials_provider aws = { "AWS", sources, COUNT_OF(sources), free_setup };

struct credentials_chain *credentials_open(const struct store_config *config, struct error *error)
{
	struct credentials_setup *setup = memory_new(1, sizeof(*setup));

	if (!credentials_setup_load(setup, config, error)) {
		free_setup(setup);
		return NULL;
	}
	return credentials_chain_open(&aws, setup);
}

const struct credentials_settings *credentials_settings(const struct credentials_chain *chain)
{
	const struct credentials_setup *setup = credentials_chain_settings(chain);

	return &setup->settings;
}
