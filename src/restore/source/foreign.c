#include "restore/source/source.h"

#include <string.h>

#include "cachepipe/archive/decoder.h"
#include "cachepipe/fs/write/finish.h"
#include "restore/sink/foreign_queue.h"

/* The tar that an entry may take besides its data, and that may follow the last. More is a bomb. */
#define HEADER_ALLOWANCE (16 * KIB)
#define TRAILER_ALLOWANCE (64 * MIB)

struct foreign {
	struct unpack *unpack;
	struct ledger *ledger;
	struct decoder *decoder;
	struct tar_reader *reader;
	struct foreign_queue *foreign_queue; /* NULL if nothing is written. */
	struct cursor cursor;
	struct table written; /* The names. */
	struct unpack_tally tally;
	uint64_t entries, content_bytes, tar_bytes; /* Selected or not. */
};

static bool supply(void *context, const void **data, size_t *size, struct error *error)
{
	struct foreign *foreign = context;

	unpack_add_tally(foreign->unpack, &foreign->tally);
	if (!cancel_check(&foreign->unpack->cancel, error) ||
	    !decoder_read(foreign->decoder, data, size, error))
		return false;
	foreign->tar_bytes += *size;
	return foreign->tar_bytes <=
		       foreign->content_bytes + foreign->entries * HEADER_ALLOWANCE + TRAILER_ALLOWANCE ||
	       fail_damaged(error, "its tar runs more than %zu MiB past the limit for its entries",
			    TRAILER_ALLOWANCE / MIB);
}

/* Of two entries with one name the later wins, so the workers must be done with the earlier. */
static bool make_way(struct foreign *foreign, struct stage_dir *stage_dir, const struct entry *entry,
		     struct error *error)
{
	uint64_t *written = table_at_name(&foreign->written, entry->name, strlen(entry->name));

	if (!written)
		return fail_memory(error);
	if ((*written)++ == 0)
		return true;
	directory_leave(&foreign->cursor);

	bool ok = foreign_queue_drain(foreign->foreign_queue, error) &&
		  finish_make_way(stage_dir, entry, &foreign->unpack->cancel, error);

	ledger_tap(foreign->ledger, STAGE_FILES);
	return ok;
}

/* Its data has gone by. With nothing left out, that would be damage, which finishing the stage directory
 * finds. */
static bool check_link(struct foreign *foreign, const struct entry *entry, struct error *error)
{
	const struct job *job = foreign->unpack->job;
	const uint64_t *written = table_at_name(&foreign->written, entry->link, strlen(entry->link));

	if (!written)
		return fail_memory(error);
	return *written > 0 || job->paths.count + job->excludes.count == 0 ||
	       fail(error, ERROR_FAILED,
		    "'%s' is a hard link to '%s', which the PATHs or excludes leave out (restore both)",
		    entry->name, entry->link);
}

/* Only files go to the workers. The rest is little work, and its order matters. */
static bool write_entry(struct foreign *foreign, struct stage_dir *stage_dir, const struct entry *entry,
			struct error *error)
{
	if ((entry->kind == ENTRY_HARDLINK && !check_link(foreign, entry, error)) ||
	    !make_way(foreign, stage_dir, entry, error))
		return false;
	if (entry->kind == ENTRY_FILE)
		return foreign_queue_send(foreign->foreign_queue, stage_dir, entry, foreign->reader, error);
	ledger_tap(foreign->ledger, STAGE_CODEC);

	bool ok = write_parcel(stage_dir, &foreign->cursor, &(struct parcel){ .entry = *entry }, error);

	ledger_tap(foreign->ledger, STAGE_FILES);
	return ok;
}

static bool take_entry(struct foreign *foreign, const struct entry *entry, struct error *error)
{
	struct unpack *unpack = foreign->unpack;
	struct stage_dir *stage_dir;

	if (__builtin_add_overflow(foreign->content_bytes, entry->size, &foreign->content_bytes))
		foreign->content_bytes = UINT64_MAX;
	if (!budget_check_size(unpack->job, ++foreign->entries, foreign->content_bytes, error))
		return false;
	if (entry->kind == ENTRY_SPECIAL) {
		warning(unpack->job->warnings, "skipping '%s': it is a socket, FIFO or device", entry->name);
		return true;
	}

	/* GNU tar writes a file that it was given twice as a link to itself. */
	if (entry->kind == ENTRY_HARDLINK && strcmp(entry->name, entry->link) == 0)
		return true;
	if (!unpack->selection)
		return unpack_count(unpack, &foreign->tally, entry, error) &&
		       unpack_verifier(unpack, entry, error);
	return selection_discover(unpack->selection, entry, &stage_dir, error) &&
	       (!stage_dir || (unpack_count(unpack, &foreign->tally, entry, error) &&
			       write_entry(foreign, stage_dir, entry, error)));
}

static bool take_entries(struct foreign *foreign, struct error *error)
{
	struct entry entry;
	const void *data;
	size_t size;

	do {
		if (!tar_reader_next(foreign->reader, &entry, error) ||
		    (entry.name && !take_entry(foreign, &entry, error)))
			return false;
	} while (entry.name);
	if (!tar_reader_saw_end_marker(foreign->reader))
		return fail_damaged(error, "its tar has no end marker, so it was probably cut short");

	/* The checksum of a zstd or gzip stream comes last. */
	do {
		if (!supply(foreign, &data, &size, error))
			return false;
	} while (size > 0);
	return true;
}

static bool run(struct foreign *foreign, unsigned workers, struct error *error)
{
	struct unpack *unpack = foreign->unpack;

	if (!unpack->selection)
		return take_entries(foreign, error);
	if (!(foreign->foreign_queue = foreign_queue_start(workers, &unpack->cancel, foreign->ledger, error)))
		return false;
	if (!take_entries(foreign, error))
		cancel_raise(&unpack->cancel, error);
	if (!foreign_queue_finish(foreign->foreign_queue, error))
		return false;
	selection_warn_unmatched(unpack->selection);
	return true;
}

bool foreign_unpack(struct unpack *unpack, struct error *error)
{
	const struct budget budget = budget_for_restore(unpack->job, BUNDLE_SIZE, unpack->report);
	const struct download_range all = { 0, DOWNLOAD_END };
	struct foreign foreign = { .unpack = unpack, .ledger = &unpack->report->ledger };
	struct inflow inflow = { .unpack = unpack, .ledger = foreign.ledger };
	size_t head_size;
	const uint8_t *head = download_head(unpack->download, &head_size);
	bool ok = (foreign.decoder = decoder_new(head, head_size, unpack_stream(&inflow), error));

	if (ok && unpack->selection && unpack->job->split != JOB_SPLIT_OFF && !unpack->job->will_save)
		ok = fail(error, ERROR_USAGE,
			  "--split needs an archive with an index, and another tool made this one");
	ok = ok && unpack_open_inflow(&inflow, &all, 1, &budget.transfer, &unpack->cancel, error) &&
	     (foreign.reader = tar_reader_new(supply, &foreign, error)) &&
	     run(&foreign, budget.workers, error);
	directory_leave(&foreign.cursor);
	table_free(&foreign.written);
	tar_reader_free(foreign.reader);
	decoder_free(foreign.decoder);
	ledger_tap(foreign.ledger, STAGE_CODEC);
	unpack_close_inflow(&inflow);
	return ok;
}
