/*
 * Carries the files of a tar that one thread decodes to the workers that write them, in crates that go round:
 * full to the workers, and empty back.
 */
#pragma once

#include "cachepipe/archive/tar/tar.h"
#include "cachepipe/fs/write/write.h"
#include "cachepipe/pipeline/pool.h"

#define CRATE_SIZE (1 * MIB)

struct crates;

/* Starts the workers. All the calls are the decoding thread's, and charge its `ledger`. */
struct crates *crates_start(unsigned workers, struct cancel *cancel, struct ledger *ledger,
			    struct error *error);

/* Sends off the file that `reader` is at. */
bool crates_send(struct crates *crates, struct draft *draft, const struct entry *entry,
		 struct tar_reader *reader, struct error *error);

/* Waits until all that was sent has been written. */
bool crates_drain(struct crates *crates, struct error *error);

/* The same; then ends the workers and frees all. After a failure, cancel the job first. */
bool crates_finish(struct crates *crates, struct error *error);
