#include "restore/source/object_stream.h"

bool object_stream_open(struct object_stream *stream, const struct download_range *ranges, size_t count,
			const struct store_budget *budget, struct cancel *cancel, struct error *error)
{
	stream->reader = download_reader_open(stream->reading->download, ranges, count, budget, cancel,
					      stream->ledger, error);
	return stream->reader;
}

/* Whoever reads has been decoding since the last read. */
static bool read_object_stream(void *context, void *data, size_t size, size_t *got, struct error *error)
{
	struct object_stream *stream = context;

	ledger_tap(stream->ledger, STAGE_CODEC);
	if (!download_read(stream->reader, data, size, got, stream->ledger, error))
		return false;
	stream->reading->job->progress->archive_bytes += *got;

	const struct stream_out *copy = &stream->reading->copy;

	return !copy->write || copy->write(copy->context, data, *got, error);
}

struct stream_in object_stream_bytes(struct object_stream *stream)
{
	return (struct stream_in){ read_object_stream, stream };
}

void object_stream_close(struct object_stream *stream)
{
	download_reader_close(stream->reader);
	stream->reader = NULL;
	ledger_tap(stream->ledger, STAGE_NETWORK);
}
