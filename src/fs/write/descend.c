#include "fs/write/descend.h"

#include <stdlib.h>

#include "cachepipe/base/name.h"
#include "cachepipe/base/thread.h"

struct descent {
	descend_visit *visit;
	void *context;
	struct cancel cancel;
	struct gate gate; /* Guards all below. */
	struct strings pending;
	size_t next;
	unsigned busy;
};

static bool visit_one(struct descent *descent, const char *directory, struct error *error)
{
	struct strings below = { 0 };
	bool ok = descent->visit(descent->context, directory, &below, error);

	gate_lock(&descent->gate);
	for (size_t i = 0; ok && i < below.count; i++)
		*array_add(&descent->pending) = name_join(directory, below.items[i]);
	descent->busy--;
	gate_broadcast(&descent->gate);
	gate_unlock(&descent->gate);
	strings_free(&below);
	return ok;
}

static const char *take(struct descent *descent)
{
	const char *directory = NULL;

	gate_lock(&descent->gate);
	while (descent->next == descent->pending.count && descent->busy > 0 && gate_wait(&descent->gate))
		;
	if (descent->next < descent->pending.count && !cancel_raised(&descent->cancel)) {
		directory = descent->pending.items[descent->next++];
		descent->busy++;
	}
	gate_unlock(&descent->gate);
	return directory;
}

static bool work(void *context, size_t first, size_t end, struct error *error)
{
	struct descent *descent = context;

	(void)first;
	(void)end;
	for (const char *directory; (directory = take(descent));)
		if (!visit_one(descent, directory, error))
			cancel_raise(&descent->cancel, error);
	return cancel_check(&descent->cancel, error);
}

bool descend(unsigned workers, struct cancel *cancel, descend_visit *visit, void *context,
	     struct error *error)
{
	struct descent descent = { .visit = visit, .context = context, .busy = 1 };

	cancel_init(&descent.cancel, cancel);
	gate_init(&descent.gate, &descent.cancel);

	/* No thread starts for a tree that is one directory. */
	bool ok = visit_one(&descent, ".", error) &&
		  (descent.pending.count == 0 ||
		   thread_loop(workers, 1, workers, &descent.cancel, work, &descent, error));

	gate_destroy(&descent.gate);
	cancel_destroy(&descent.cancel);
	strings_free(&descent.pending);
	return ok;
}
