/* One reading of one archive, shared by its workers. Entries go to a selection's stage directories, or
 * nowhere. */
#pragma once

#include "cachepipe/archive/index.h"
#include "cachepipe/archive/stream.h"
#include "cachepipe/fs/write/write.h"
#include "cachepipe/job/budget.h"
#include "cachepipe/restore/inspect.h"
#include "cachepipe/store/transfer/download.h"
#include "restore/selection/selection.h"
#include "restore/sink/verifier.h"

struct unpack {
	const struct job *job;
	struct report *report;
	struct cancel cancel;
	struct download *download; /* NULL on a miss. */

	struct selection *selection; /* NULL to write nothing, */
	const struct inspect_listener
		*listener; /* in which case this may hear the entries, from one worker. */
	struct verifier verifier;

	struct header header;
	struct index index;

	struct median *median;
	_Atomic uint64_t files;
};

/* Close it whatever happens. */
void unpack_open(struct unpack *unpack, const struct job *job, struct report *report);
void unpack_close(struct unpack *unpack);

/* Looks the key up. Like `unpack_run`, it leaves its error in the report. */
bool unpack_find(struct unpack *unpack);

bool unpack_is_native(const struct unpack *unpack);

/* Downloads and checks the archive, stages or audits its entries, and counts them in the report. */
bool unpack_run(struct unpack *unpack);

/* What one worker has delivered since it last told the others. Starts zeroed. */
struct unpack_tally {
	uint64_t entries, files, content_bytes;
};

/* Counts an entry in a tally; and adds the tally to the job's progress, leaving it zeroed. */
bool unpack_count(struct unpack *unpack, struct unpack_tally *tally, const struct entry *entry,
		  struct error *error);
void unpack_add_tally(struct unpack *unpack, struct unpack_tally *tally);

/* Takes the place of writing an entry when there is no selection. */
bool unpack_verifier(struct unpack *unpack, const struct entry *entry, struct error *error);

/* Ranges of the download as a stream, which charges its waits to whatever ledger is set at the time. */
struct inflow {
	struct unpack *unpack;
	struct download_reader *reader;
	struct ledger *ledger;
};

bool unpack_open_inflow(struct inflow *inflow, const struct download_range *ranges, size_t count,
			const struct store_budget *budget, struct cancel *cancel, struct error *error);
struct stream_in unpack_stream(struct inflow *inflow);
void unpack_close_inflow(struct inflow *inflow);
