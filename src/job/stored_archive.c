#include "cachepipe/job/stored_archive.h"

#include <string.h>

#include "cachepipe/base/number.h"
#include "restore/source/object_stream.h"

/* A reader of one range of the object, on the main thread. */
struct range_reader {
	struct object_stream stream;
	struct reader reader;
};

static bool open_range(struct range_reader *opened, struct reading *reading, struct download_range range,
		       struct error *error)
{
	const struct budget budget = budget_for_restore(reading->job, 0, reading->spill);

	opened->stream = (struct object_stream){ .reading = reading, .ledger = reading->ledger };
	opened->reader = (struct reader){ .in = object_stream_bytes(&opened->stream) };
	return object_stream_open(&opened->stream, &range, 1, &budget.transfer, &reading->cancel, error);
}

static void close_range(struct range_reader *opened)
{
	reader_free(&opened->reader);
	object_stream_close(&opened->stream);
}

bool container_is_ours(const struct reading *reading)
{
	size_t size;
	const uint8_t *head = download_head(reading->download, &size);

	return header_starts(head, size);
}

bool container_read_header(struct reading *reading, struct error *error)
{
	struct range_reader range;
	size_t size;

	if (!reader_header_size(download_head(reading->download, &size), &reading->header_size, error))
		return false;
	if (!open_range(&range, reading, (struct download_range){ 0, reading->header_size }, error))
		return false;

	bool ok = reader_header(&range.reader, &reading->header, error);

	memcpy(reading->header_checksum, range.reader.header_checksum, DIGEST_SIZE);
	close_range(&range);
	return ok;
}

struct reader container_frame_reader(struct reading *reading)
{
	struct reader reader = {
		.attachments = reading->attachments,
		.attachment_count = reading->attachment_count,
		.offset = reading->header_size,
		.frame_size = reading->header.frame_size,
	};

	memcpy(reader.header_checksum, reading->header_checksum, DIGEST_SIZE);
	return reader;
}

/* Appends a range of the object to `bytes`. */
static bool fetch(struct reading *reading, struct download_range wanted, struct buffer *bytes,
		  struct error *error)
{
	struct range_reader range;

	if (!open_range(&range, reading, wanted, error))
		return false;

	bool ok = reader_bytes(&range.reader, bytes, (size_t)(wanted.end - wanted.start), error);

	close_range(&range);
	return ok;
}

/* Appends a range to `bytes`, and fetches only the part of it that did not come with the object's `tail`. */
static bool fetch_near_end(struct reading *reading, struct download_range range, const struct buffer *tail,
			   struct buffer *bytes, struct error *error)
{
	uint64_t tail_start = download_size(reading->download) - tail->size;
	uint64_t had = least(range.end, most(range.start, tail_start));

	if (range.start < had && !fetch(reading, (struct download_range){ range.start, had }, bytes, error))
		return false;
	if (had < range.end &&
	    !buffer_append(bytes, tail->data + (had - tail_start), (size_t)(range.end - had)))
		return fail_memory(error);
	return true;
}

/* The optional sections between the index and the footer, where a signature stands. */
static bool read_trailer(struct reading *reading, struct download_range range, const struct buffer *tail,
			 struct error *error)
{
	struct buffer trailer = { 0 };

	if (range.end - range.start > section_limit(SECTION_INDEX))
		return fail_damaged(error, "too much lies between its index and its footer");

	bool ok = fetch_near_end(reading, range, tail, &trailer, error) &&
		  index_decode_trailer(&reading->index, trailer.data, trailer.size, error);

	buffer_free(&trailer);
	return ok;
}

static bool read_index_from(struct reading *reading, const struct buffer *tail, struct error *error)
{
	uint64_t size = download_size(reading->download), footer_start = size - INDEX_FOOTER_SIZE;
	struct index_footer footer;

	if (!index_footer_find(tail, size, &footer, error))
		return false;

	const struct download_range index = { footer.index_offset, footer.index_offset + footer.index_size };

	if (!fetch_near_end(reading, index, tail, &reading->index.section, error))
		return false;
	if (!index_decode(&reading->index, &footer, reading->header_checksum, error))
		return false;
	return read_trailer(reading, (struct download_range){ index.end, footer_start }, tail, error);
}

static bool read_section_of(struct reading *reading, const struct attachment_record *record,
			    struct attachment *attachment, struct error *error)
{
	struct range_reader range;

	if (!open_range(&range, reading,
			(struct download_range){ record->offset, record->offset + record->size }, error))
		return false;

	bool ok = reader_attachment(&range.reader, record, attachment, error);

	close_range(&range);
	return ok;
}

static bool read_attachment(struct reading *reading, struct attachment *attachment, struct error *error)
{
	const struct attachment_records *records = &reading->index.attachments;

	for (size_t i = 0; i < records->count; i++)
		if (attachment_owns(attachment, &records->items[i]) &&
		    !read_section_of(reading, &records->items[i], attachment, error))
			return false;
	return attachment_check(attachment, records, error);
}

bool container_read_index(struct reading *reading, struct error *error)
{
	if (reading->index.records.count > 0)
		return true;

	uint64_t size = download_size(reading->download);
	struct buffer tail = { 0 };
	bool ok = fetch(reading, (struct download_range){ size - least(size, INDEX_USUAL_TAIL), size }, &tail,
			error) &&
		  read_index_from(reading, &tail, error);

	buffer_free(&tail);
	return ok;
}

bool container_read_attachments(struct reading *reading, struct error *error)
{
	for (size_t i = 0; i < reading->attachment_count; i++)
		if (!read_attachment(reading, &reading->attachments[i], error))
			return false;
	return true;
}

bool container_read_manifest(struct reading *reading, struct error *error)
{
	const struct download_range rest = { reading->header_size, DOWNLOAD_END };
	struct job_progress *progress = reading->job->progress;
	struct range_reader range;

	reading_want(reading, MANIFEST_TAG, MANIFEST_LIMIT);
	index_free(&reading->index);
	if (!open_range(&range, reading, rest, error))
		return false;
	range.reader = container_frame_reader(reading);
	range.reader.in = object_stream_bytes(&range.stream);

	bool ok = manifest_read(&range.reader, &reading->header, &reading->index, &reading->manifest, error);

	ledger_tap(reading->ledger, STAGE_CODEC);
	close_range(&range);

	/* What is fetched of the packs is added as it becomes known. */
	progress->archive_total = progress->archive_bytes;
	return ok;
}
