/*
 * Carries the files of a tar that one thread decodes to the workers that write them, in bundles that go
 * round: full to the workers, and empty back.
 */
#pragma once

#include "cachepipe/archive/tar/tar.h"
#include "cachepipe/fs/write/write.h"
#include "cachepipe/pipeline/pool.h"

#define BUNDLE_SIZE (1 * MIB)

struct foreign_queue;

/* Starts the workers. All the calls are the decoding thread's, and charge its `ledger`. */
struct foreign_queue *foreign_queue_start(unsigned workers, struct cancel *cancel, struct ledger *ledger);

/* Sends off the file that `reader` is at. */
bool foreign_queue_send(struct foreign_queue *queue, struct stage_dir *stage_dir, const struct entry *entry,
			struct tar_reader *reader, struct error *error);

/* Waits until all that was sent has been written. */
bool foreign_queue_drain(struct foreign_queue *queue, struct error *error);

/* Drains the queue, then ends the workers and frees it. After a failure, cancel the job first. */
bool foreign_queue_finish(struct foreign_queue *queue, struct error *error);
