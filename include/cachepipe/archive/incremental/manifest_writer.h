/*
 * Making a manifest: its entries are gathered while the tree is read, and written once its packs are stored.
 */
#pragma once

#include "cachepipe/archive/incremental/manifest.h"
#include "cachepipe/archive/writer.h"

struct manifest_writer;

struct manifest_writer *manifest_writer_new(void);

/* NULL is fine. */
void manifest_writer_free(struct manifest_writer *writer);

/* Adds the next entry, in the order of names. */
bool manifest_writer_add(struct manifest_writer *writer, const struct manifest_entry *next,
			 struct error *error);

/*
 * In these two, `set` has every frame that a run names marked as used. A pack with no used frame is left out
 * of the manifest.
 */

/* Makes `header` that of a manifest. */
bool manifest_writer_describe(struct header *header, const struct pack_set *set, struct error *error);

/*
 * Writes all that comes between the header and the end of the archive. `tree` are the statistics of the
 * entries; the zeroed `text` gets those to end the archive with.
 */
bool manifest_writer_write(struct manifest_writer *writer, const struct pack_set *set,
			   const struct stats *tree, struct writer *archive, struct stats *text,
			   struct error *error);
