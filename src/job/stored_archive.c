#include "cachepipe/job/stored_archive.h"

#include <assert.h>
#include <string.h>

#include "cachepipe/base/memory.h"
#include "cachepipe/base/number.h"

/* Streams */

/* Whoever reads has been decoding since the last read. */
static bool read_bytes(void *context, void *data, size_t size, size_t *got, struct error *error)
{
	struct stored_stream *stream = context;
	const struct stored_archive *archive = stream->archive;

	ledger_tap(stream->ledger, STAGE_CODEC);
	if (!download_read(stream->ranges, data, size, got, stream->ledger, error))
		return false;
	if (archive->bytes_read)
		*archive->bytes_read += *got;
	return !archive->copy.write || archive->copy.write(archive->copy.context, data, *got, error);
}

void stored_stream_open(struct stored_stream *stream, struct stored_archive *archive, struct ledger *ledger)
{
	*stream = (struct stored_stream){
		.archive = archive,
		.ledger = ledger,
		.reader = { .in = { read_bytes, stream },
			    .attachments = archive->attachments,
			    .attachment_count = archive->attachment_count,
			    .offset = archive->header_size,
			    .frame_size = archive->header.frame_size },
	};
	memcpy(stream->reader.header_checksum, archive->header_checksum, DIGEST_SIZE);
}

bool stored_stream_fetch(struct stored_stream *stream, const struct download_range *ranges, size_t count,
			 const struct store_budget *budget, struct cancel *cancel, struct error *error)
{
	stream->ranges = download_reader_open(stream->archive->download, ranges, count, budget, cancel,
					      stream->ledger, error);
	return stream->ranges != NULL;
}

static bool open_range(struct stored_stream *stream, struct stored_archive *archive,
		       struct download_range range, struct error *error)
{
	stored_stream_open(stream, archive, archive->ledger);
	return stored_stream_fetch(stream, &range, 1, &archive->budget, archive->cancel, error);
}

bool stored_stream_open_rest(struct stored_stream *stream, struct stored_archive *archive,
			     struct error *error)
{
	return open_range(stream, archive, (struct download_range){ archive->header_size, DOWNLOAD_END },
			  error);
}

void stored_stream_close(struct stored_stream *stream)
{
	reader_free(&stream->reader);
	download_reader_close(stream->ranges);
	stream->ranges = NULL;
	ledger_tap(stream->ledger, STAGE_NETWORK);
}

/* The header */

void stored_archive_close(struct stored_archive *archive)
{
	download_close(archive->download);
	manifest_free(&archive->manifest);
	header_free(&archive->header);
	index_free(&archive->index);
	for (size_t i = 0; i < archive->attachment_count; i++)
		attachment_free(&archive->attachments[i]);
}

bool stored_archive_is_ours(const struct stored_archive *archive)
{
	size_t size;
	const uint8_t *head = download_head(archive->download, &size);

	return header_starts(head, size);
}

/* A header nearly always lies within the bytes that opening the download has brought. */
bool stored_archive_read_header(struct stored_archive *archive, struct error *error)
{
	struct download_range range = { 0 };

	if (!download_check(archive->download, error))
		return false;
	if (!stored_archive_is_ours(archive))
		return fail(error, ERROR_UNUSABLE, "cachepipe did not write it");
	if (!reader_header_size(download_head(archive->download, &(size_t){ 0 }), &range.end, error))
		return false;

	CLEANUP(stored_stream_close) struct stored_stream stream;

	if (!open_range(&stream, archive, range, error) ||
	    !reader_header(&stream.reader, &archive->header, error))
		return false;
	archive->header_size = range.end;
	memcpy(archive->header_checksum, stream.reader.header_checksum, DIGEST_SIZE);
	return true;
}

bool stored_archive_is_incremental(const struct stored_archive *archive)
{
	return archive->header.features & HEADER_INCREMENTAL;
}

/* The index */

/* Appends a range of the object to `bytes`. */
static bool fetch(struct stored_archive *archive, struct download_range range, struct buffer *bytes,
		  struct error *error)
{
	CLEANUP(stored_stream_close) struct stored_stream stream;

	return open_range(&stream, archive, range, error) &&
	       reader_bytes(&stream.reader, bytes, (size_t)(range.end - range.start), error);
}

/* Appends a range to `bytes`, and fetches only the part of it that did not come with the object's `tail`. */
static bool fetch_near_end(struct stored_archive *archive, struct download_range range,
			   const struct buffer *tail, struct buffer *bytes, struct error *error)
{
	uint64_t tail_start = download_size(archive->download) - tail->size;
	uint64_t had = least(range.end, most(range.start, tail_start));

	if (range.start < had && !fetch(archive, (struct download_range){ range.start, had }, bytes, error))
		return false;
	if (had < range.end &&
	    !buffer_append(bytes, tail->data + (had - tail_start), (size_t)(range.end - had)))
		return fail_memory(error);
	return true;
}

/* The trailer is the optional sections between the index and the footer, where a signature stands. */
static bool read_trailer(struct stored_archive *archive, struct download_range range,
			 const struct buffer *tail, struct error *error)
{
	CLEANUP(buffer_free) struct buffer trailer = { 0 };

	if (range.end - range.start > section_limit(SECTION_INDEX))
		return fail_damaged(error, "too much lies between its index and its footer");
	return fetch_near_end(archive, range, tail, &trailer, error) &&
	       index_decode_trailer(&archive->index, trailer.data, trailer.size, error);
}

bool stored_archive_read_index(struct stored_archive *archive, struct error *error)
{
	uint64_t size = download_size(archive->download);
	CLEANUP(buffer_free) struct buffer tail = { 0 };
	struct index_footer footer;

	if (archive->index.records.count > 0)
		return true;
	if (!fetch(archive, (struct download_range){ size - least(size, INDEX_USUAL_TAIL), size }, &tail,
		   error))
		return false;
	if (!index_footer_find(&tail, size, &footer, error))
		return false;

	const struct download_range index = { footer.index_offset, footer.index_offset + footer.index_size };

	if (!fetch_near_end(archive, index, &tail, &archive->index.section, error))
		return false;
	if (!index_decode(&archive->index, &footer, archive->header_checksum, error))
		return false;
	return read_trailer(archive, (struct download_range){ index.end, size - INDEX_FOOTER_SIZE }, &tail,
			    error);
}

/* Attachments, and the manifest */

const struct attachment *stored_archive_want(struct stored_archive *archive, const char *tag, uint64_t limit)
{
	assert(archive->attachment_count < STORED_MOST_ATTACHMENTS);

	struct attachment *attachment = &archive->attachments[archive->attachment_count++];

	*attachment = (struct attachment){ .tag = tag, .limit = limit };
	return attachment;
}

static bool read_section(struct stored_archive *archive, const struct attachment_record *record,
			 struct attachment *attachment, struct error *error)
{
	const struct download_range range = { record->offset, record->offset + record->size };
	CLEANUP(stored_stream_close) struct stored_stream stream;

	return open_range(&stream, archive, range, error) &&
	       reader_attachment(&stream.reader, record, attachment, error);
}

bool stored_archive_read_attachments(struct stored_archive *archive, struct error *error)
{
	const struct attachment_records *records = &archive->index.attachments;

	for (size_t i = 0; i < archive->attachment_count; i++) {
		struct attachment *attachment = &archive->attachments[i];

		for (size_t j = 0; j < records->count; j++)
			if (attachment_owns(attachment, &records->items[j]) &&
			    !read_section(archive, &records->items[j], attachment, error))
				return false;
		if (!attachment_check(attachment, records, error))
			return false;
	}
	return true;
}

bool stored_archive_read_manifest(struct stored_archive *archive, struct error *error)
{
	CLEANUP(stored_stream_close) struct stored_stream stream;

	stored_archive_want(archive, MANIFEST_TAG, MANIFEST_LIMIT);
	index_free(&archive->index);

	bool ok = stored_stream_open_rest(&stream, archive, error) &&
		  manifest_read(&stream.reader, &archive->header, &archive->index, &archive->manifest, error);

	ledger_tap(archive->ledger, STAGE_CODEC);
	return ok;
}

/* The signature */

bool stored_archive_check_claim(const struct stored_archive *archive, struct error *error)
{
	return trust_check_claim(archive->trust, archive->key, &archive->header, error);
}

bool stored_archive_check_signature(struct stored_archive *archive, struct error *error)
{
	return trust_check_signature(archive->trust, archive->key, &archive->header, &archive->index,
				     &archive->signer, error);
}
