#include "restore/export/spool.h"

#define SPOOL_MEMORY (16 * MIB)

bool spool_open(struct spool *spool, struct reading *reading, struct error *error)
{
	const struct budget budget = budget_for_restore(reading->job, 0, reading->spill);

	ledger_start(&spool->ledger);
	spool->staging = staging_open(MIB, SPOOL_MEMORY, budget.transfer.spill, &reading->cancel, error);
	return spool->staging && staging_hold_all(spool->staging);
}

void spool_close(struct spool *spool)
{
	staging_close(spool->staging);
	spool->staging = NULL;
}

bool spool_add(struct spool *spool, const void *data, size_t size, struct error *error)
{
	return size == 0 || staging_append(spool->staging, data, size, &spool->ledger, error);
}

uint64_t spool_size(struct spool *spool)
{
	return staging_size(spool->staging);
}

bool spool_read(struct spool *spool, uint64_t offset, size_t size, struct buffer *bytes, struct error *error)
{
	if (!buffer_reserve(bytes, size))
		return fail_memory(error);
	for (size_t done = 0, got; done < size; done += got) {
		if (!staging_read(spool->staging, offset + done, bytes->data + bytes->size, size - done, &got,
				  &spool->ledger, error))
			return false;
		bytes->size += got;
	}
	return true;
}
