/* The parent's packs in the stores: fetching their tables, and seeing that they are still there. */
#pragma once

#include "save/incremental/inventory.h"
#include "save/incremental/parent.h"

/*
 * Reads the tables of the packs that are not retired into the inventory, which has the parent's packs and no
 * others. A pack that is missing, cut, damaged or out of reach is retired, with a warning.
 */
bool parent_packs_read_tables(struct inventory *inventory, const struct parent *parent, struct saving *saving,
			      struct error *error);

/* Fails with ERROR_REUPLOAD if a pack of the parent's that is used is no longer there at its full length. */
bool parent_packs_check(const struct inventory *inventory, const struct parent *parent, struct saving *saving,
			struct error *error);
