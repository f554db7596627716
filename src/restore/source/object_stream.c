#include "restore/source/inflow.h"

bool inflow_open(struct inflow *inflow, const struct download_range *ranges, size_t count,
		 const struct store_budget *budget, struct cancel *cancel, struct error *error)
{
	inflow->reader = download_reader_open(inflow->reading->download, ranges, count, budget, cancel,
					      inflow->ledger, error);
	return inflow->reader;
}

/* Whoever reads has been decoding since the last read. */
static bool read_inflow(void *context, void *data, size_t size, size_t *got, struct error *error)
{
	struct inflow *inflow = context;

	ledger_tap(inflow->ledger, STAGE_CODEC);
	if (!download_read(inflow->reader, data, size, got, inflow->ledger, error))
		return false;
	inflow->reading->job->progress->archive_bytes += *got;

	const struct stream_out *copy = &inflow->reading->copy;

	return !copy->write || copy->write(copy->context, data, *got, error);
}

struct stream_in inflow_stream(struct inflow *inflow)
{
	return (struct stream_in){ read_inflow, inflow };
}

void inflow_close(struct inflow *inflow)
{
	download_reader_close(inflow->reader);
	inflow->reader = NULL;
	ledger_tap(inflow->ledger, STAGE_NETWORK);
}
