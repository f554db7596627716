#include "restore/export/exporter.h"

#include <string.h>

#include "cachepipe/archive/decoder.h"
#include "cachepipe/base/number.h"
#include "restore/export/export_file.h"

#define COPY_SIZE MIB

/* The spool as a stream. */
struct replay {
	struct spool *spool;
	uint64_t offset;
	struct buffer bytes; /* Those that were read last. */
};

static bool spool_object(void *context, const void *data, size_t size, struct error *error)
{
	return spool_add(context, data, size, error);
}

static bool exporter_open(struct sink *sink, struct error *error)
{
	struct exporter *exporter = (struct exporter *)sink;

	sink->reading->copy = (struct stream_out){ spool_object, &exporter->spool };
	return spool_open(&exporter->spool, sink->reading, error);
}

/* In a plain archive no hard link leaves its saved path. */
static uint32_t exporter_volume_of(struct sink *sink, const struct entry *entry)
{
	const struct header *header = &sink->reading->header;

	return (uint32_t)(header_path_of(header, entry->name) - header->paths.items) + 1;
}

static bool exporter_take(struct sink *sink, struct sink_worker *worker, const struct parcel *parcel,
			  struct error *error)
{
	struct exporter *exporter = (struct exporter *)sink;

	if (!verifier_take(sink, worker, parcel, error))
		return false;
	if (!reading_is_incremental(sink->reading))
		return true;
	pthread_mutex_lock(&exporter->verifier.lock);

	bool ok = rebuild_add(&exporter->scraps, &exporter->spool, parcel, error);

	pthread_mutex_unlock(&exporter->verifier.lock);
	return ok;
}

/* Reads up to `size` bytes into the replay's buffer; none at the end. */
static bool replay_next(struct replay *replay, size_t size, struct error *error)
{
	size = (size_t)least(size, spool_size(replay->spool) - replay->offset);
	replay->bytes.size = 0;
	replay->offset += size;
	return size == 0 || spool_read(replay->spool, replay->offset - size, size, &replay->bytes, error);
}

static bool read_replay(void *context, void *data, size_t size, size_t *got, struct error *error)
{
	struct replay *replay = context;

	if (!replay_next(replay, size, error))
		return false;
	*got = replay->bytes.size;
	if (*got > 0)
		memcpy(data, replay->bytes.data, *got);
	return true;
}

static bool copy_object(struct replay *replay, const struct cancel *cancel, struct stream_out out,
			struct error *error)
{
	do {
		if (!cancel_check(cancel, error) || !replay_next(replay, COPY_SIZE, error))
			return false;
		if (!out.write(out.context, replay->bytes.data, replay->bytes.size, error))
			return false;
	} while (replay->bytes.size > 0);
	return true;
}

/* No bytes end the stream. */
static bool compress(ZSTD_CCtx *compressor, const void *data, size_t size, struct stream_out out,
		     struct error *error)
{
	uint8_t packed[64 * KIB];
	ZSTD_inBuffer from = { data, size, 0 };

	for (bool is_done = false; !is_done;) {
		ZSTD_outBuffer to = { packed, sizeof(packed), 0 };
		size_t left =
			ZSTD_compressStream2(compressor, &to, &from, size > 0 ? ZSTD_e_continue : ZSTD_e_end);

		if (ZSTD_isError(left))
			return fail(error, ERROR_FAILED, "cannot compress: %s", ZSTD_getErrorName(left));
		if (!out.write(out.context, packed, to.pos, error))
			return false;
		is_done = size > 0 ? from.pos == size : left == 0;
	}
	return true;
}

static bool recompress(struct replay *replay, const struct reading *reading, struct stream_out out,
		       struct error *error)
{
	size_t size;
	const uint8_t *head = download_head(reading->download, &size);
	struct decoder *decoder = decoder_new(head, size, (struct stream_in){ read_replay, replay }, error);
	ZSTD_CCtx *compressor = decoder ? frame_compressor(reading->job->level, false, error) : NULL;
	bool ok = compressor;

	/* Nothing else vouches for these bytes. */
	if (ok && ZSTD_isError(ZSTD_CCtx_setParameter(compressor, ZSTD_c_checksumFlag, 1)))
		ok = fail(error, ERROR_FAILED, "zstd refuses to add a checksum");
	for (const void *data; ok && size > 0;)
		ok = cancel_check(&reading->cancel, error) && decoder_read(decoder, &data, &size, error) &&
		     compress(compressor, data, size, out, error);
	ZSTD_freeCCtx(compressor);
	decoder_free(decoder);
	return ok;
}

static bool write_archive(struct exporter *exporter, struct stream_out out, struct error *error)
{
	const struct reading *reading = exporter->verifier.sink.reading;
	struct replay replay = { .spool = &exporter->spool };

	if (reading_is_incremental(reading))
		return rebuild_write(&exporter->scraps, &exporter->spool, reading, out, error);

	bool ok = reading->foreign ? recompress(&replay, reading, out, error)
				   : copy_object(&replay, &reading->cancel, out, error);

	buffer_free(&replay.bytes);
	return ok;
}

static bool exporter_finish(struct sink *sink, struct error *error)
{
	struct export_file output;

	if (!verifier_finish(sink, error))
		return false;

	bool ok = export_file_open(&output, sink->reading->job->export_file, error) &&
		  write_archive((struct exporter *)sink, export_file_stream(&output), error) &&
		  export_file_commit(&output, error);

	export_file_close(&output);
	ledger_tap(sink->reading->ledger, STAGE_CODEC);
	return ok;
}

static void exporter_close(struct sink *sink)
{
	struct exporter *exporter = (struct exporter *)sink;

	rebuild_free(&exporter->scraps);
	spool_close(&exporter->spool);
	verifier_close(sink);
}

struct exporter exporter_sink(void)
{
	static const struct sink_type type = {
		.stage = STAGE_CODEC,
		.open = exporter_open,
		.choose = sink_choose_all,
		.prepare = sink_do_nothing,
		.wants = sink_wants_all,
		.volume_of = exporter_volume_of,
		.take = exporter_take,
		.begin_foreign = sink_do_nothing,
		.take_foreign = verifier_take_foreign,
		.end_foreign = sink_do_nothing,
		.finish = exporter_finish,
		.close = exporter_close,
	};
	struct exporter exporter = { .verifier = verifier_sink() };

	exporter.verifier.sink.type = &type;
	return exporter;
}
