#include "restore/sink/sink.h"

void sink_worker_close(struct sink_worker *worker)
{
	directory_leave(&worker->cursor);
	keep_close(&worker->keeper);
}

bool sink_do_nothing(struct sink *sink, struct error *error)
{
	(void)sink;
	(void)error;
	return true;
}

bool sink_choose_all(struct sink *sink, enum sink_need *need, struct error *error)
{
	(void)sink;
	(void)error;
	*need = SINK_NEEDS_ALL;
	return true;
}

bool sink_wants_all(struct sink *sink, const char *first, const char *last)
{
	(void)sink;
	(void)first;
	(void)last;
	return true;
}

uint32_t sink_one_volume(struct sink *sink, const struct entry *entry)
{
	(void)sink;
	(void)entry;
	return 1;
}
