/*
 * Making a manifest: its entries are gathered while the tree is read, and written once its packs are stored.
 */
#pragma once

#include "cachepipe/archive/incremental/manifest.h"
#include "cachepipe/archive/writer.h"

struct manifest_writer;

struct manifest_writer *manifest_writer_new(void);

/* NULL is ignored. */
void manifest_writer_free(struct manifest_writer *writer);

/* Adds the next entry, in the order of names. */
bool manifest_writer_add(struct manifest_writer *writer, const struct manifest_entry *next,
			 struct error *error);

/*
 * For the next two functions, every frame that a run names must be marked as used in `set`. A pack with no
 * used frame is left out of the manifest.
 */

/* Adds what marks a manifest to `header`: the feature, and the note that names the packs. */
bool manifest_writer_describe(struct header *header, const struct pack_set *set, struct error *error);

/*
 * Writes all that comes between the header and the end of the archive. `tree` has the statistics of the
 * entries. `text` starts zeroed and gets those of the manifest's own tar, for `writer_end`.
 */
bool manifest_writer_write(struct manifest_writer *writer, const struct pack_set *set,
			   const struct stats *tree, struct writer *archive, struct stats *text,
			   struct error *error);
