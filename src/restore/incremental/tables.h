/* The tables of a manifest's packs, which give the digest of every chunk. */
#pragma once

#include "restore/source/crew.h"

/* Starts zeroed. */
struct tables {
	struct chunks *of_pack; /* Empty for a pack that was not wanted. */
	size_t count;
};

/* Fetches and checks those of the packs that are `wanted`; all if that is NULL. Free them whatever the
 * result. */
bool tables_fetch(struct tables *tables, const struct crew *crew, const bool *wanted, struct error *error);
void tables_free(struct tables *tables);
