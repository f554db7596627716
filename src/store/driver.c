#include "store/driver.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

struct store *driver_new_store(const struct driver *driver, size_t size, char *name, unsigned features,
			       const struct store_config *config, struct error *error)
{
	struct store *store = name ? calloc(1, size) : NULL;

	if (!store) {
		free(name);
		(void)fail_memory(error);
		return NULL;
	}
	store->driver = driver;
	store->config = config;
	store->features = features;
	store->name = name;
	return store;
}

/* NFS reports a failed write at close, and any close of the file will do. */
bool driver_flush(const struct local_file *file)
{
	int copy = fcntl(file->fd, F_DUPFD_CLOEXEC, 0);

	return copy >= 0 && (close(copy) == 0 || errno == EINTR);
}

size_t driver_limit(const char *name, size_t usual)
{
	char variable[64];
	uint64_t scaled;

	snprintf(variable, sizeof(variable), "CACHEPIPE_TEST_%s", name);

	const char *text = getenv(variable);

	return text && reply_number(text, &scaled) && scaled > 0 && scaled < usual ? (size_t)scaled : usual;
}
