/*
 * The one reader of an archive that lies in a store: its header, its index with the attachments, its manifest
 * and its signature. Restores, saves and `prune` all read through it, each only as far as it needs.
 */
#pragma once

#include "cachepipe/archive/incremental/manifest.h"
#include "cachepipe/job/trust.h"
#include "cachepipe/store/transfer/download.h"

#define STORED_MOST_ATTACHMENTS 12

/* Set the first two groups, and zero the rest. It must then stay in place. */
struct stored_archive {
	struct store *store;
	const char *key;           /* NULL in a store of one object, which has no key to be signed for. */
	struct download *download; /* Is closed with the archive. */

	const struct trust *trust;
	struct store_budget budget; /* For what is read here. A stream of frames brings its own. */
	struct cancel *cancel;
	struct ledger *ledger;
	_Atomic uint64_t *bytes_read; /* Is increased by all that is read; or NULL. */

	struct stream_out copy; /* If this is set, it hears all that is read, in that order. */

	/* What has been read so far. Another tool's archive leaves these empty. */
	struct header header;
	uint64_t header_size; /* With the lead before it. */
	uint8_t header_checksum[DIGEST_SIZE];
	struct index index;
	struct attachment attachments[STORED_MOST_ATTACHMENTS]; /* Those that were asked for. */
	size_t attachment_count;
	struct manifest manifest;  /* Of an incremental cache. */
	struct fingerprint signer; /* Empty until a signature has been found to hold. */
};

/* A zeroed archive is fine. */
void stored_archive_close(struct stored_archive *archive);

/* Whether the object starts as an archive of ours does. */
bool stored_archive_is_ours(const struct stored_archive *archive);

/* Fails for an object that cannot be decrypted, and for another tool's. */
bool stored_archive_read_header(struct stored_archive *archive, struct error *error);

/* Once the header has been read. */
bool stored_archive_is_incremental(const struct stored_archive *archive);

/* Asks for an attachment, before the index is read. It is filled in with the index, or stays empty. */
const struct attachment *stored_archive_want(struct stored_archive *archive, const char *tag, uint64_t limit);

/* Fetches and checks the index, unless that has been done. The download must be able to seek. */
bool stored_archive_read_index(struct stored_archive *archive, struct error *error);

/* Then the same for the attachments that have been asked for. */
bool stored_archive_read_attachments(struct stored_archive *archive, struct error *error);

/* Reads and checks all the rest of an incremental cache's object: index, attachments and manifest. */
bool stored_archive_read_manifest(struct stored_archive *archive, struct error *error);

/* Fails unless the header at least claims the signature that the job needs, if it needs one. */
bool stored_archive_check_claim(const struct stored_archive *archive, struct error *error);

/* Once the index has been read: fails unless the archive has that signature. */
bool stored_archive_check_signature(struct stored_archive *archive, struct error *error);

/* Ranges of an archive as one stream, and a reader of the frames in it. It must stay in place. */
struct stored_stream {
	struct stored_archive *archive;
	struct ledger *ledger; /* Is charged for the waits. Each thread that takes a turn sets its own. */
	struct download_reader *ranges;
	struct reader reader; /* Starts just after the header. `reader.in` gives the stream's bytes. */
};

/* Begins a stream that has no ranges yet. */
void stored_stream_open(struct stored_stream *stream, struct stored_archive *archive, struct ledger *ledger);

/* Starts fetching the stream's ranges, as `download_reader_open` takes them. */
bool stored_stream_fetch(struct stored_stream *stream, const struct download_range *ranges, size_t count,
			 const struct store_budget *budget, struct cancel *cancel, struct error *error);

/*
 * Both of those, for all that follows the header, within the archive's own budget. Close the archive either
 * way.
 */
bool stored_stream_open_rest(struct stored_stream *stream, struct stored_archive *archive,
			     struct error *error);

void stored_stream_close(struct stored_stream *stream);
