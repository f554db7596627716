/*
 * A ring of `share` bytes, or a line without end once it holds everything. A byte has the same position in
 * memory and in the file, so growing never moves one, and a spill is a single write.
 */
#include "cachepipe/pipeline/staging.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cachepipe/base/buffer.h"
#include "cachepipe/base/clock.h"
#include "cachepipe/base/io.h"
#include "cachepipe/base/number.h"
#include "cachepipe/base/os/files.h"
#include "cachepipe/base/os/machine.h"
#include "cachepipe/base/text/units.h"

/* Asking the kernel about memory costs more than taking less than this. */
#define WORTH_ASKING MIB

/* The most that is copied at once, and so the most that a reader waits for. */
#define STEP MIB

/* One end's wait for the other. */
struct wait {
	bool pending;
	struct ledger ended_by;
};

struct staging {
	size_t initial, share;
	struct spill *spill;

	struct gate gate; /* Guards all below. */
	uint8_t *memory;
	size_t capacity;
	int file;      /* -1 until it spills. */
	uint64_t used; /* The furthest position ever written. */
	uint64_t released, size;
	bool holds_all, sealed;

	struct wait reader, writer;
	uint64_t wanted; /* The size that the waiting reader needs. */
	bool processing;
	int64_t processing_since;
};

struct staging *staging_open(size_t initial, size_t share, struct spill *spill, struct cancel *cancel,
			     struct error *error)
{
	if (initial == 0 || share == 0) {
		error_set(error, ERROR_USAGE, "a staging buffer cannot have a size of zero");
		return NULL;
	}

	struct staging *staging = memory_new(1, sizeof(*staging));

	*staging = (struct staging){ .initial = initial, .share = share, .spill = spill, .file = -1 };
	gate_init(&staging->gate, cancel);
	return staging;
}

void staging_close(struct staging *staging)
{
	if (!staging)
		return;
	staging_processed(staging);
	if (staging->file >= 0)
		staging->spill->held -= staging->used;
	io_close(staging->file);
	gate_destroy(&staging->gate);
	free(staging->memory);
	free(staging);
}

size_t staging_grown(size_t capacity, size_t needed, size_t share)
{
	if (capacity == 0)
		capacity = 1;
	while (capacity < needed && capacity <= share / 2)
		capacity *= 2;
	return capacity < needed || capacity > share ? share : capacity;
}

static uint64_t position(const struct staging *staging, uint64_t offset)
{
	return staging->holds_all ? offset : offset % staging->share;
}

/* How much of `size` can be copied at `offset` in one piece. */
static size_t piece(const struct staging *staging, uint64_t offset, uint64_t size)
{
	if (!staging->holds_all)
		size = least(size, staging->share - position(staging, offset));
	return (size_t)least(size, STEP);
}

static uint64_t room(const struct staging *staging)
{
	return staging->holds_all ? UINT64_MAX : staging->share - (staging->size - staging->released);
}

static bool can_read(const struct staging *staging)
{
	return staging->size >= staging->wanted || staging->sealed || room(staging) == 0;
}

static bool await(struct staging *staging, struct wait *wait, struct ledger *ledger, struct error *error)
{
	wait->pending = true;
	while (wait->pending && gate_wait(&staging->gate))
		;
	if (wait->pending) {
		wait->pending = false;
		return cancel_check(staging->gate.cancel, error);
	}
	if (wait->ended_by.until != 0)
		ledger_adopt(ledger, &wait->ended_by);
	return true;
}

/* Without a `ledger`, the one who waited keeps their own. */
static void end_wait(struct staging *staging, struct wait *wait, struct ledger *ledger)
{
	if (!wait->pending)
		return;
	if (ledger)
		ledger_tap(ledger, STAGE_NETWORK);
	*wait = (struct wait){ .ended_by = ledger ? *ledger : (struct ledger){ .until = 0 } };
	gate_broadcast(&staging->gate);
}

static bool fail_to_spill(const struct staging *staging, struct error *error)
{
	error_set_errno(error, "cannot spill to %s", staging->spill->directory);
	return fail(error, ERROR_FAILED, "%s (use --spill-dir, or %s)", error->message,
		    staging->spill->always ? "--staging memory" : "raise --memory");
}

static int create_unlinked(const char *directory)
{
	int file = os_open_unnamed(AT_FDCWD, directory, O_RDWR | O_EXCL | O_CLOEXEC, 0600);

	if (file >= 0 || errno != EOPNOTSUPP)
		return file;

	AUTO_FREE char *path = text_printf("%s/.cachepipe-spill-XXXXXX", directory);

	file = mkostemp(path, O_CLOEXEC);
	if (file >= 0 && unlink(path) != 0) {
		io_close(file);
		file = -1;
	}
	return file;
}

static bool write_file(struct staging *staging, const void *data, size_t size, uint64_t at,
		       struct error *error)
{
	struct spill *spill = staging->spill;

	if (at + size > staging->used) {
		uint64_t more = at + size - staging->used;
		uint64_t held = atomic_fetch_add(&spill->held, more) + more;

		staging->used = at + size;
		if (held > spill->limit)
			return fail(error, ERROR_FAILED,
				    "cannot spill to %s: more than the limit of %s is needed (raise "
				    "--spill-limit)",
				    spill->directory, units_size(spill->limit).text);
	}

	int64_t start = clock_now();

	if (!io_write_at(staging->file, data, size, at))
		return fail_to_spill(staging, error);
	spill->write_time += clock_now() - start;
	spill->bytes += size;
	return true;
}

static bool move_to_file(struct staging *staging, struct error *error)
{
	uint8_t *memory = staging->memory;
	size_t size = (size_t)staging->used;

	staging->file = create_unlinked(staging->spill->directory);
	if (staging->file < 0)
		return fail_to_spill(staging, error);
	staging->memory = NULL;
	staging->capacity = 0;
	staging->used = 0;

	bool ok = size == 0 || write_file(staging, memory, size, 0, error);

	free(memory);
	return ok;
}

/* False if the first `needed` bytes belong in a file instead. */
static bool reserve_memory(struct staging *staging, uint64_t needed)
{
	if (needed <= staging->capacity)
		return true;
	if (staging->spill->always || needed > staging->share)
		return false;

	size_t from = staging->capacity ? staging->capacity : staging->initial;
	size_t capacity = staging_grown(from, (size_t)needed, staging->share);
	size_t more = capacity - staging->capacity;

	if (more >= WORTH_ASKING && machine_memory_is_short(more))
		return false;

	uint8_t *memory = realloc(staging->memory, capacity);

	if (!memory)
		return false;
	staging->memory = memory;
	staging->capacity = capacity;
	return true;
}

static bool put(struct staging *staging, const void *data, size_t size, struct error *error)
{
	uint64_t at = position(staging, staging->size);

	if (staging->file < 0 && !reserve_memory(staging, at + size) && !move_to_file(staging, error))
		return false;
	if (staging->file >= 0)
		return write_file(staging, data, size, at, error);
	memcpy(staging->memory + at, data, size);
	if (at + size > staging->used)
		staging->used = at + size;
	return true;
}

bool staging_append(struct staging *staging, const void *data, size_t size, struct ledger *ledger,
		    struct error *error)
{
	gate_lock(&staging->gate);

	bool ok = !staging->sealed ||
		  fail(error, ERROR_FAILED, "cannot append to a staging buffer that is sealed");

	for (size_t done = 0, count; ok && done < size; done += count) {
		count = piece(staging, staging->size, least(size - done, room(staging)));
		ok = count > 0 ? put(staging, (const uint8_t *)data + done, count, error)
			       : await(staging, &staging->writer, ledger, error);
		if (ok)
			staging->size += count;
		if (can_read(staging))
			end_wait(staging, &staging->reader, ledger);
	}
	gate_unlock(&staging->gate);
	return ok;
}

void staging_seal(struct staging *staging, struct ledger *ledger)
{
	gate_lock(&staging->gate);
	staging->sealed = true;
	end_wait(staging, &staging->reader, ledger);
	gate_unlock(&staging->gate);
}

bool staging_hold_all(struct staging *staging)
{
	gate_lock(&staging->gate);

	bool whole = staging->released == 0;

	if (whole) {
		staging->holds_all = true;
		end_wait(staging, &staging->writer, NULL);
	}
	gate_unlock(&staging->gate);
	return whole;
}

static void end_processing(struct staging *staging)
{
	if (staging->processing)
		staging->spill->process_time += clock_now() - staging->processing_since;
	staging->processing = false;
}

void staging_processed(struct staging *staging)
{
	gate_lock(&staging->gate);
	end_processing(staging);
	gate_unlock(&staging->gate);
}

static bool get(struct staging *staging, uint64_t offset, void *data, size_t size, struct error *error)
{
	if (staging->file < 0) {
		memcpy(data, staging->memory + position(staging, offset), size);
		return true;
	}

	int64_t start = clock_now();
	ssize_t count = io_read_at(staging->file, data, size, position(staging, offset));

	if (count != (ssize_t)size) {
		if (count >= 0)
			errno = EIO;
		return fail_errno(error, "cannot read back the spill in %s", staging->spill->directory);
	}
	staging->processing = true;
	staging->processing_since = clock_now();
	staging->spill->read_time += staging->processing_since - start;
	return true;
}

bool staging_read(struct staging *staging, uint64_t offset, void *data, size_t size, size_t *got,
		  struct ledger *ledger, struct error *error)
{
	bool ok = true;

	*got = 0;
	gate_lock(&staging->gate);
	end_processing(staging);
	staging->wanted = offset + piece(staging, offset, size);
	if (offset < staging->released)
		ok = fail(error, ERROR_FAILED, "cannot read staged bytes that were released");
	while (ok && !can_read(staging))
		ok = await(staging, &staging->reader, ledger, error);
	if (ok && offset < staging->size) {
		*got = piece(staging, offset, least(size, staging->size - offset));
		ok = get(staging, offset, data, *got, error);
	} else if (ok && size > 0 && !staging->sealed) {
		ok = fail(error, ERROR_FAILED, "cannot read past a full staging buffer");
	}
	gate_unlock(&staging->gate);
	return ok;
}

void staging_release(struct staging *staging, uint64_t offset, struct ledger *ledger)
{
	gate_lock(&staging->gate);
	offset = least(offset, staging->size);
	if (!staging->holds_all && offset > staging->released) {
		staging->released = offset;
		end_wait(staging, &staging->writer, ledger);
	}
	gate_unlock(&staging->gate);
}

bool staging_pass(struct staging *staging, const void *from, void *to, size_t size, struct ledger *ledger,
		  struct error *error)
{
	for (size_t done = 0, got; done < size; done += got) {
		size_t step = (size_t)least(size - done, least(staging->share, STEP));

		staging_processed(staging);
		staging_reset(staging);
		if (!staging_append(staging, (const uint8_t *)from + done, step, ledger, error) ||
		    !staging_read(staging, 0, (uint8_t *)to + done, step, &got, ledger, error))
			return false;
	}
	return true;
}

void staging_reset(struct staging *staging)
{
	gate_lock(&staging->gate);
	staging->released = staging->size = 0;
	staging->sealed = false;
	gate_unlock(&staging->gate);
}

uint64_t staging_size(struct staging *staging)
{
	gate_lock(&staging->gate);

	uint64_t size = staging->size;

	gate_unlock(&staging->gate);
	return size;
}

size_t staging_memory(struct staging *staging)
{
	gate_lock(&staging->gate);

	size_t capacity = staging->capacity;

	gate_unlock(&staging->gate);
	return capacity;
}
