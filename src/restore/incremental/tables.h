/* The tables of a manifest's packs, which give the digest of every chunk. */
#pragma once

#include "restore/source/worker_group.h"

/* Starts zeroed. */
struct tables {
	const struct pack_set *set;
	struct chunks *of_pack; /* Empty for a pack that was not wanted. */
	size_t count;
};

/*
 * Fetches and checks those of the packs that are `wanted`; all if that is NULL. Free them whatever the
 * result.
 */
bool tables_fetch(struct tables *tables, const struct worker_group *group, const bool *wanted,
		  struct error *error);
void tables_free(struct tables *tables);

/* As `pack_chunks_of`. */
const struct chunk *tables_chunks_of(const struct tables *tables, const struct run *run, size_t *count);

/* Whether these are the bytes of the run. */
bool tables_vouch_for(const struct tables *tables, const struct run *run, const uint8_t *bytes);
