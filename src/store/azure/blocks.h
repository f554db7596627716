/*
 * Writing a block blob: whole, or as blocks and then the list of them. There is nothing to begin and nothing
 * to abort; blocks that are never listed go after a week.
 *
 * Each call takes a `request` in which `call` is set, and for a signed URL `url` and `anonymous`. It may have
 * headers already. The caller finishes it. The dialect's `interpret` must call `azure_interpret`.
 */
#pragma once

#include "store/remote/remote.h"

extern const struct part_limits azure_block_limits;

/* What Azure's refusals mean, as a dialect wants it. */
void azure_interpret(struct remote_request *request);

enum store_result azure_put_blob(struct remote_request *request, const struct transport_source *source,
				 bool overwrite);

/* Sends one block, as the `put` of a `struct multipart_driver` does. */
enum store_result azure_put_block(struct remote_request *request, const struct multipart *upload,
				  struct part *part);

/*
 * A commit may be repeated. STORE_MISSING if the blocks are gone, as they are once another writer has
 * committed.
 */
enum store_result azure_commit_blocks(struct remote_request *request, const struct strings *receipts,
				      bool overwrite);
