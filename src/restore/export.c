/*
 * `export` verifies a cache while it spools it, and only then writes a plain archive. That is a copy of one
 * of ours, another tool's tar compressed afresh, or an incremental cache rebuilt. This file has the output,
 * the spool, the rebuilding, and last the sink that joins them.
 */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cachepipe/archive/decoder.h"
#include "cachepipe/archive/stream.h"
#include "cachepipe/archive/writer.h"
#include "cachepipe/base/io.h"
#include "cachepipe/base/name.h"
#include "cachepipe/base/number.h"
#include "cachepipe/fs/write/write.h"
#include "cachepipe/packer/packer.h"
#include "cachepipe/pipeline/staging.h"
#include "cachepipe/restore/restore.h"
#include "restore/reading.h"
#include "restore/search.h"
#include "restore/sink/verifier.h"

/*
 * Where an exported archive goes. A file appears whole, by a rename, or not at all. Standard output, and
 * whatever else is no regular file, is written to as it is.
 */

struct export_file {
	const char *name;
	int fd;
	char *path, *temporary; /* NULL unless it is a file. */
};

static bool fail_writing(const struct export_file *output, struct error *error)
{
	return fail_errno(error, "cannot write to %s",
			  strcmp(output->name, "-") == 0 ? "standard output" : output->name);
}

static bool open_temporary(struct export_file *output, bool exists, struct error *error)
{
	char random[11];

	/* A symlink stays, and the file that it leads to is replaced. */
	output->path = exists ? realpath(output->name, NULL) : text_copy(output->name);
	if (!output->path)
		return fail_writing(output, error);
	io_random_name(random, sizeof(random) - 1);

	int directory_length = (int)(name_leaf(output->path) - output->path);
	char *temporary = text_printf("%.*s.cachepipe-export-%s", directory_length, output->path, random);

	output->fd = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
	if (output->fd >= 0) {
		output->temporary = temporary;
		return true;
	}
	fail_writing(output, error);
	free(temporary);
	return false;
}

/* `name` is a path, or "-". Close the export file whatever the result. */
static bool export_file_open(struct export_file *output, const char *name, struct error *error)
{
	struct stat status;
	bool exists = stat(name, &status) == 0;

	*output = (struct export_file){ .name = name, .fd = -1 };
	if (strcmp(name, "-") == 0)
		output->fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
	else if (exists && !S_ISREG(status.st_mode))
		output->fd = open(name, O_WRONLY | O_NOCTTY | O_CLOEXEC);
	else
		return open_temporary(output, exists, error);
	return output->fd >= 0 || fail_writing(output, error);
}

static bool write_out(void *context, const void *data, size_t size, struct error *error)
{
	const struct export_file *output = context;

	return io_write(output->fd, data, size) || fail_writing(output, error);
}

static struct stream_out export_file_stream(struct export_file *output)
{
	return (struct stream_out){ write_out, output };
}

static bool export_file_commit(struct export_file *output, struct error *error)
{
	if (!output->temporary)
		return true;
	if (fsync(output->fd) != 0 || rename(output->temporary, output->path) != 0)
		return fail_writing(output, error);
	free(output->temporary);
	output->temporary = NULL;
	return true;
}

/* Removes a file that was not committed. */
static void export_file_close(struct export_file *output)
{
	io_close(output->fd);
	if (output->temporary)
		unlink(output->temporary);
	free(output->temporary);
	free(output->path);
}

/*
 * Holds bytes until a cache has passed every check: in memory, and beyond its share in the spill directory.
 * All are added before any is read.
 */

struct spool {
	struct staging *staging;
	struct ledger ledger; /* The staging's own, since the callers count this time as their sink's. */
};

#define SPOOL_MEMORY (16 * MIB)

/* Close the spool whatever the result. */
static bool spool_open(struct spool *spool, struct reading *reading, struct error *error)
{
	const struct budget budget = budget_for_restore(reading->job, 0, reading->spill);

	ledger_start(&spool->ledger);
	spool->staging = staging_open(MIB, SPOOL_MEMORY, budget.transfer.spill, &reading->cancel, error);
	return spool->staging && staging_hold_all(spool->staging);
}

static void spool_close(struct spool *spool)
{
	staging_close(spool->staging);
	spool->staging = NULL;
}

/* Appends bytes. Only one thread may call this at a time. */
static bool spool_add(struct spool *spool, const void *data, size_t size, struct error *error)
{
	return size == 0 || staging_append(spool->staging, data, size, &spool->ledger, error);
}

static uint64_t spool_size(struct spool *spool)
{
	return staging_size(spool->staging);
}

/* Copies out bytes that were added. */
static bool spool_copy(struct spool *spool, uint64_t offset, size_t size, uint8_t *data, struct error *error)
{
	for (size_t done = 0, got; done < size; done += got)
		if (!staging_read(spool->staging, offset + done, data + done, size - done, &got,
				  &spool->ledger, error))
			return false;
	return true;
}

/* The same, to the end of a buffer. */
static bool spool_read(struct spool *spool, uint64_t offset, size_t size, struct buffer *bytes,
		       struct error *error)
{
	if (!buffer_reserve(bytes, size))
		return fail_memory(error);
	bytes->size += size;
	return spool_copy(spool, offset, size, bytes->data + bytes->size - size, error);
}

/*
 * An incremental cache's entries and data come in the order of its packs. So they are indexed as they are
 * spooled, sorted by name, and then put through the batcher and the packer of a save.
 */

/* An entry, or a stretch of a file's data. */
struct spooled {
	struct entry entry; /* Owns its strings. Of a stretch, only the name. */
	bool is_entry;
	size_t stretch_count; /* Of an entry, once the index is sorted: the stretches that follow it. */
	struct extent extent; /* Where a stretch belongs in its file, */
	uint64_t spooled_at;  /* and where it lies in the spool. */
};

/* What the spool holds, in the order in which it came. Starts zeroed. */
struct spool_index {
	struct spooled *items;
	size_t count, capacity;
};

#define FRAME_SIZE AGENT_DEFAULT_FRAME_SIZE

struct rebuilder {
	const struct reading *reading;
	struct spool *spool;
	struct spool_index *index;
	struct writer writer;
	ZSTD_CCtx *compressor;
	struct stats stats;

	struct batcher batcher;
	struct batch batch; /* The one that is being packed. */
	struct packer packer;
	struct frame frame;
};

static bool add_spooled(struct spool_index *index, struct spooled spooled, struct error *error)
{
	const char *link = spooled.entry.link;

	if (!array_grow(index))
		return fail_memory(error);

	char *name = text_printf("%s%c%s", spooled.entry.name, '\0', link ? link : "");
	spooled.entry.name = name;
	spooled.entry.link = link ? name + strlen(name) + 1 : NULL;
	index->items[index->count++] = spooled;
	return true;
}

/* Notes a payload, and puts its data in the spool. One thread at a time. */
static bool rebuild_add(struct spool_index *index, struct spool *spool, const struct payload *payload,
			struct error *error)
{
	const struct extent all = { .size = payload->entry.size };
	const struct extent *extents = payload->kind == PAYLOAD_WHOLE ? &all : payload->extents;
	size_t count = payload->kind == PAYLOAD_WHOLE ? all.size > 0 : payload->extent_count;
	const uint8_t *data = payload->data;

	if (payload->kind != PAYLOAD_NEXT_PIECE &&
	    !add_spooled(index, (struct spooled){ .entry = payload->entry, .is_entry = true }, error))
		return false;
	for (size_t i = 0; i < count; i++) {
		const struct spooled stretch = { .entry.name = payload->entry.name,
						 .extent = extents[i],
						 .spooled_at = spool_size(spool) };

		if (!add_spooled(index, stretch, error) || !spool_add(spool, data, extents[i].size, error))
			return false;
		data += extents[i].size;
	}
	return true;
}

static void rebuild_free(struct spool_index *index)
{
	for (size_t i = 0; i < index->count; i++)
		free((char *)index->items[i].entry.name);
	free(index->items);
	*index = (struct spool_index){ 0 };
}

static int compare_spooled(const void *left, const void *right)
{
	const struct spooled *a = left, *b = right;
	int order = name_compare(a->entry.name, b->entry.name);

	if (order != 0 || a->is_entry != b->is_entry)
		return order != 0 ? order : b->is_entry - a->is_entry;
	return (a->extent.offset > b->extent.offset) - (a->extent.offset < b->extent.offset);
}

/* The last of an entry's stretches that starts at or before `offset`. */
static const struct spooled *find_stretch(const struct spooled *entry, uint64_t offset)
{
	const struct spooled *first = entry + 1;

	for (size_t count = entry->stretch_count; count > 1; count -= count / 2)
		if (first[count / 2].extent.offset <= offset)
			first += count / 2;
	return first;
}

/* The packer's way to read a file. A node's `inode` is the place of its entry in the index. */
static enum read_result read_spooled(void *context, const struct node *node, const struct extent *extents,
				     size_t count, uint8_t *data, struct error *error)
{
	const struct rebuilder *rebuilder = context;

	for (size_t i = 0; i < count; i++) {
		uint64_t offset = extents[i].offset, end = offset + extents[i].size;

		while (offset < end) {
			const struct spooled *stretch =
				find_stretch(&rebuilder->index->items[node->inode], offset);
			uint64_t within = offset - stretch->extent.offset;
			size_t size = (size_t)least(end - offset, stretch->extent.size - within);

			if (!spool_copy(rebuilder->spool, stretch->spooled_at + within, size, data, error))
				return READ_FAILED;
			data += size;
			offset += size;
		}
	}
	return READ_DONE;
}

/* Describes the entry at `place` in the index as a walk would have. Stretches that touch are one extent. */
static struct node node_of(const struct spool_index *index, size_t place)
{
	const struct spooled *spooled = &index->items[place];
	struct node node = { .entry = spooled->entry, .inode = place };
	struct extents map = { 0 };

	node.entry.name = text_copy(spooled->entry.name);
	node.entry.link = spooled->entry.link ? text_copy(spooled->entry.link) : NULL;
	for (size_t i = 1; i <= spooled->stretch_count; i++) {
		struct extent *last = map.count > 0 ? &map.items[map.count - 1] : NULL;

		if (last && last->offset + last->size == spooled[i].extent.offset)
			last->size += spooled[i].extent.size;
		else
			*array_add(&map) = spooled[i].extent;
	}
	if ((map.count > 0 ? map.items[0].size : 0) == node.entry.size) {
		free(map.items);
	} else {
		node.map = memory_new(1, sizeof(*node.map));
		*node.map = map;
	}
	return node;
}

/* Takes the batcher's batch, and writes it as a frame unless it is empty. */
static bool write_batch(struct rebuilder *rebuilder, struct error *error)
{
	struct batch *batch = &rebuilder->batch;

	batcher_clear_batch(batch);
	batcher_take(&rebuilder->batcher, batch);
	if (!cancel_check(&rebuilder->reading->cancel, error) ||
	    !packer_begin(&rebuilder->packer, batch, error))
		return false;
	for (size_t i = 0; i < batch->nodes.count; i++)
		if (packer_take(&rebuilder->packer, &batch->nodes.items[i], error) != READ_DONE)
			return false;
	if (!packer_describe(&rebuilder->frame, batch))
		return true;
	return frame_pack(&rebuilder->frame, rebuilder->compressor, &rebuilder->packer.tar, NULL, error) &&
	       writer_frame(&rebuilder->writer, &rebuilder->frame, error);
}

static bool write_entry(struct rebuilder *rebuilder, size_t place, struct error *error)
{
	CLEANUP(read_free_node) struct node node = node_of(rebuilder->index, place);
	const struct header_path *path = header_path_of(&rebuilder->reading->archive.header, node.entry.name);
	enum cut cut;

	if (!stats_add(&rebuilder->stats, path->name, &node.entry))
		return fail_memory(error);
	do {
		cut = batcher_offer(&rebuilder->batcher, &node, error);
		if (cut == CUT_FAILED || (cut != CUT_TAKEN && !write_batch(rebuilder, error)))
			return false;
	} while (cut == CUT_BEFORE);
	return true;
}

static bool write_entries(struct rebuilder *rebuilder, struct error *error)
{
	struct spool_index *index = rebuilder->index;

	if (index->count > 1)
		qsort(index->items, index->count, sizeof(*index->items), compare_spooled);
	for (size_t place = 0, end; place < index->count; place = end) {
		for (end = place + 1; end < index->count && !index->items[end].is_entry;)
			end++;
		index->items[place].stretch_count = end - place - 1;
		if (!write_entry(rebuilder, place, error))
			return false;
	}
	return write_batch(rebuilder, error);
}

/* The signature was over the manifest, so its claim goes with the list of packs. */
static bool write_header(struct rebuilder *rebuilder, struct error *error)
{
	struct header header = rebuilder->reading->archive.header;
	const struct header_note *notes = header.notes.items;
	size_t count = header.notes.count;

	header.features &= ~(unsigned)HEADER_INCREMENTAL;
	header.frame_size = FRAME_SIZE;
	header.notes.count = 0;
	header.notes.items = memory_new(count + 1, sizeof(*notes));
	for (size_t i = 0; i < count; i++)
		if (strcmp(notes[i].name, MANIFEST_PACKS_NOTE) != 0 &&
		    strcmp(notes[i].name, SIGNATURE_NOTE) != 0)
			header.notes.items[header.notes.count++] = notes[i];

	bool ok = writer_header(&rebuilder->writer, &header, error);

	free(header.notes.items);
	return ok;
}

static bool copy_attachment(struct rebuilder *rebuilder, const struct attachment_record *record,
			    struct error *error)
{
	struct buffer section = { 0 };
	struct wire_in body;
	bool ok = spool_read(rebuilder->spool, record->offset, (size_t)record->size, &section, error) &&
		  section_open(&section, SECTION_OPTIONAL, &body, error);

	if (ok && memcmp(section_checksum(&section), record->checksum, DIGEST_SIZE) != 0)
		ok = fail_damaged(error, "an attachment is not the one that its index lists");
	ok = ok && writer_attach(&rebuilder->writer, record->tag, body.at, body.left, error);
	buffer_free(&section);
	return ok;
}

static bool write_rebuilt(struct rebuilder *rebuilder, struct error *error)
{
	const struct attachment_records *attachments = &rebuilder->reading->archive.index.attachments;

	if (!write_header(rebuilder, error) || !write_entries(rebuilder, error))
		return false;
	for (size_t i = 0; i < attachments->count; i++) {
		const struct attachment_record *record = &attachments->items[i];
		bool is_manifest = memcmp(record->tag, MANIFEST_TAG, SECTION_TAG_SIZE) == 0;

		if (!is_manifest && !copy_attachment(rebuilder, record, error))
			return false;
	}
	stats_finish(&rebuilder->stats);
	return writer_end(&rebuilder->writer, &rebuilder->stats, error);
}

/* Writes the archive. The spool starts with the manifest's own object, for the sake of its attachments. */
static bool rebuild_write(struct spool_index *index, struct spool *spool, const struct reading *reading,
			  struct stream_out out, struct error *error)
{
	struct rebuilder rebuilder = { .reading = reading,
				       .spool = spool,
				       .index = index,
				       .writer.out = out,
				       .batcher.rules.size = FRAME_SIZE };

	if (packer_open(&rebuilder.packer, FRAME_SIZE, read_spooled, &rebuilder, error))
		rebuilder.compressor = frame_compressor(reading->job->agent->level, FRAME_USUAL, error);

	bool ok = rebuilder.compressor && write_rebuilt(&rebuilder, error);

	batcher_free(&rebuilder.batcher);
	batcher_free_batch(&rebuilder.batch);
	frame_free(&rebuilder.frame);
	stats_free(&rebuilder.stats);
	ZSTD_freeCCtx(rebuilder.compressor);
	packer_close(&rebuilder.packer);
	writer_free(&rebuilder.writer);
	return ok;
}

/*
 * The sink of `export`. It verifies a cache while it spools it, and only then writes a plain archive: a copy
 * of one of ours, another tool's tar compressed afresh, or an incremental cache rebuilt.
 */

struct exporter {
	struct verifier verifier; /* Its lock guards the two below as well. */
	struct spool spool;
	struct spool_index index;
};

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

	sink->reading->archive.copy = (struct stream_out){ spool_object, &exporter->spool };
	return spool_open(&exporter->spool, sink->reading, error);
}

/* In a plain archive no hard link leaves its saved path. */
static uint32_t exporter_volume_of(struct sink *sink, const struct entry *entry)
{
	const struct header *header = &sink->reading->archive.header;

	return (uint32_t)(header_path_of(header, entry->name) - header->paths.items) + 1;
}

static bool exporter_take(struct sink *sink, struct sink_worker *worker, const struct payload *payload,
			  struct error *error)
{
	struct exporter *exporter = (struct exporter *)sink;

	if (!verifier_take(sink, worker, payload, error))
		return false;
	if (!stored_archive_is_incremental(&sink->reading->archive))
		return true;
	pthread_mutex_lock(&exporter->verifier.lock);

	bool ok = rebuild_add(&exporter->index, &exporter->spool, payload, error);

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

/* A call without bytes ends the stream. */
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
	const uint8_t *head = download_head(reading->archive.download, &size);
	struct decoder *decoder = decoder_new(head, size, (struct stream_in){ read_replay, replay }, error);
	ZSTD_CCtx *compressor =
		decoder ? frame_compressor(reading->job->agent->level, FRAME_USUAL, error) : NULL;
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

	if (stored_archive_is_incremental(&reading->archive))
		return rebuild_write(&exporter->index, &exporter->spool, reading, out, error);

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

	bool ok = export_file_open(&output, sink->reading->request->export_file, error) &&
		  write_archive((struct exporter *)sink, export_file_stream(&output), error) &&
		  export_file_commit(&output, error);

	export_file_close(&output);
	ledger_tap(sink->reading->ledger, STAGE_CODEC);
	return ok;
}

static void exporter_close(struct sink *sink)
{
	struct exporter *exporter = (struct exporter *)sink;

	rebuild_free(&exporter->index);
	spool_close(&exporter->spool);
	verifier_close(sink);
}

/* The job's `export_file` is where it writes. */
static struct exporter exporter_sink(void)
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

struct restored restore_export(const struct job *job, const struct restore_request *request,
			       struct report *report)
{
	struct exporter exporter = exporter_sink();

	report_start(report);

	struct restored restored = search(job, request, SEARCH_TO_JUDGE, &exporter.verifier.sink, report);

	report_end(report);
	return restored;
}
