/*
 * The directory holds trees/DIGEST for each set of PATHs, and an empty damaged/NAME for each damaged pack.
 *
 * A tree's file is two parts, each with its size before it and its SHA-256 after: the origin; and the id of
 * the machine's boot, the digests of the frames, and the files. It is replaced by a rename, and never leaves
 * the agent, so it is no promised format: one with another label is ignored.
 */
#include "cachepipe/job/state.h"

#include <stdlib.h>
#include <string.h>

#include "cachepipe/archive/wire.h"
#include "cachepipe/base/io.h"
#include "cachepipe/base/os/machine.h"
#include "cachepipe/base/slots.h"
#include "cachepipe/base/table.h"
#include "cachepipe/job/state_file.h"

#define TREES "trees"
#define DAMAGED "damaged"
#define LABEL "cachepipe state 1"

struct known_file {
	struct stamp stamp;
	uint32_t first_run, run_count; /* No runs once it is forgotten. */
	atomic_bool is_confirmed;
};

struct state {
	const struct agent *agent;
	char name[2 * DIGEST_SIZE + 1]; /* Of its file. */

	struct buffer origin_bytes;
	struct state_origin origin; /* Points into them. */

	struct {
		struct known_file *items;
		size_t count, capacity;
	} files;
	struct runs runs;
	struct slots by_inode; /* Of `files`. */
};

/* The digests of the PATHs' places on this agent are added up, so that their order does not matter. */
static bool name_file(struct state *state, const struct places *places, const struct strings *asked)
{
	uint8_t sum[DIGEST_SIZE] = { 0 }, digest[DIGEST_SIZE];
	struct error ignored;

	for (size_t i = 0; i < asked->count; i++) {
		char *path = places_path(places, asked->items[i], &ignored);
		const char *text = path ? path : asked->items[i];
		bool ok = digest_of(text, strlen(text), digest, &ignored);

		free(path);
		if (!ok)
			return false;
		for (size_t j = 0; j < DIGEST_SIZE; j++)
			sum[j] = (uint8_t)(sum[j] + digest[j]);
	}
	digest_hex(sum, DIGEST_SIZE, state->name);
	return true;
}

struct state *state_new(const struct agent *agent, const struct places *places, const struct strings *asked)
{
	struct state *state = memory_new(1, sizeof(*state));

	if (!name_file(state, places, asked)) {
		free(state);
		return NULL;
	}
	state->agent = agent;
	return state;
}

void state_free(struct state *state)
{
	if (!state)
		return;
	buffer_free(&state->origin_bytes);
	free(state->files.items);
	free(state->runs.items);
	slots_free(&state->by_inode);
	free(state);
}

static uint64_t hash_of(const struct stamp *stamp)
{
	return (stamp->inode ^ stamp->device << 32) * 0x9e3779b97f4a7c15U >> 32;
}

static uint64_t hash_of_file(const void *context, uint32_t number)
{
	const struct state *state = context;

	return hash_of(&state->files.items[number].stamp);
}

static struct known_file *find(const struct state *state, const struct stamp *stamp)
{
	uint32_t number;

	for (uint64_t probe = hash_of(stamp); slots_next(&state->by_inode, &probe, &number);) {
		struct known_file *file = &state->files.items[number];

		if (file->run_count > 0 && memcmp(&file->stamp, stamp, sizeof(*stamp)) == 0)
			return file;
	}
	return NULL;
}

bool state_find(const struct state *state, const struct stamp *stamp, const struct run **runs, size_t *count)
{
	const struct known_file *file = find(state, stamp);

	if (!file)
		return false;
	*runs = &state->runs.items[file->first_run];
	*count = file->run_count;
	return true;
}

bool state_confirm(struct state *state, const struct stamp *stamp, const struct run *runs, size_t count)
{
	struct known_file *file = find(state, stamp);

	if (!file || file->run_count != count ||
	    memcmp(&state->runs.items[file->first_run], runs, count * sizeof(*runs)) != 0)
		return false;
	atomic_store_explicit(&file->is_confirmed, true, memory_order_relaxed);
	return true;
}

void state_add(struct state *state, const struct stamp *stamp, const struct run *runs, size_t count)
{
	size_t first_run = state->runs.count;
	uint64_t size = 0;

	for (size_t i = 0; i < count; i++)
		size += runs[i].size;
	if (size == 0 || size != stamp->size || first_run + count > UINT32_MAX || !array_grow(&state->files))
		return;
	for (size_t i = 0; i < count; i++) {
		if (!array_grow(&state->runs))
			return;
		state->runs.items[state->runs.count++] = runs[i];
	}
	state->files.items[state->files.count] = (struct known_file){ .stamp = *stamp,
								      .first_run = (uint32_t)first_run,
								      .run_count = (uint32_t)count };
	if (slots_add(&state->by_inode, hash_of_file, state))
		state->files.count++;
}

void state_keep_files(struct state *state, bool (*keeps)(const void *context, const struct run *run),
		      const void *context)
{
	for (size_t i = 0; i < state->files.count; i++) {
		struct known_file *file = &state->files.items[i];

		for (size_t j = 0; j < file->run_count; j++)
			if (!keeps(context, &state->runs.items[file->first_run + j]))
				file->run_count = 0;
	}
}

void state_forget_rejects(struct state *state, const struct stamp_rejects *rejects)
{
	for (size_t i = 0; i < state->files.count; i++)
		if (stamp_rejects_have(rejects, &state->files.items[i].stamp))
			state->files.items[i].run_count = 0;
}

void state_forget_unconfirmed(struct state *state)
{
	for (size_t i = 0; i < state->files.count; i++)
		if (!state->files.items[i].is_confirmed)
			state->files.items[i].run_count = 0;
}

const struct state_origin *state_load_origin(struct state *state)
{
	int fd = state_file_open(state->agent, TREES, state->name);
	bool ok = fd >= 0 && state_file_read_part(fd, &state->origin_bytes);
	struct wire_in in = { .at = state->origin_bytes.data, .left = state->origin_bytes.size };

	io_close(fd);
	if (!ok || !wire_take_label(&in, LABEL))
		return NULL;
	state->origin.key = wire_get_string(&in);
	state->origin.store = wire_get_string(&in);
	state->origin.was_restored = wire_get_u32(&in) != 0;
	return in.malformed ? NULL : &state->origin;
}

/* For each frame that the input lists, its number in `set` plus 1, or 0. A new array, or NULL. */
static uint32_t *decode_frames(struct wire_in *in, size_t count, const struct pack_set *set)
{
	uint32_t *numbers = calloc(count + 1, sizeof(*numbers));
	struct table by_digest = { 0 };

	for (size_t i = 0; numbers && i < set->frames.count; i++) {
		uint64_t *cell =
			table_at_name(&by_digest, (const char *)set->frames.items[i].digest, DIGEST_SIZE);

		if (cell && (*cell == 0 || set->frames.items[i].is_used))
			*cell = i + 1;
	}
	for (size_t i = 0; numbers && i < count; i++) {
		const uint8_t *digest = wire_get_span(in, DIGEST_SIZE);
		const uint64_t *cell = table_at_name(&by_digest, (const char *)digest, DIGEST_SIZE);

		if (cell && *cell > 0 &&
		    memcmp(set->frames.items[*cell - 1].digest, digest, DIGEST_SIZE) == 0)
			numbers[i] = (uint32_t)*cell;
	}
	table_free(&by_digest);
	return numbers;
}

/* Leaves out the runs that are not in `set`, so that the rest do not add up to the file. */
static void decode_runs(struct wire_in *in, const uint32_t *numbers, size_t frame_count,
			const struct pack_set *set, struct runs *runs)
{
	runs->count = 0;
	for (uint64_t count = wire_get_varint(in); count > 0 && !in->malformed; count--) {
		uint64_t frame = wire_get_varint(in);
		uint32_t offset = (uint32_t)wire_get_varint(in);
		uint32_t size = (uint32_t)wire_get_varint(in);

		if (frame >= frame_count || numbers[frame] == 0)
			continue;

		const struct run run = { numbers[frame] - 1, offset, size };

		if (size > 0 && (uint64_t)offset + size <= set->frames.items[run.frame].size &&
		    array_grow(runs))
			runs->items[runs->count++] = run;
	}
}

static void decode_files(struct state *state, struct wire_in *in, const struct pack_set *set)
{
	char boot[MACHINE_BOOT_ID_SIZE];

	if (!machine_boot_id(boot) || !wire_take_label(in, boot))
		return;

	size_t frame_count = wire_get_count(in, DIGEST_SIZE);
	uint32_t *numbers = decode_frames(in, frame_count, set);
	struct runs runs = { 0 };

	while (numbers && in->left > 0 && !in->malformed) {
		struct stamp stamp;

		stamp.device = wire_get_varint(in);
		stamp.inode = wire_get_varint(in);
		stamp.size = wire_get_varint(in);
		stamp.mtime = (int64_t)wire_get_u64(in);
		stamp.ctime = (int64_t)wire_get_u64(in);
		decode_runs(in, numbers, frame_count, set, &runs);
		state_add(state, &stamp, runs.items, runs.count);
	}
	free(runs.items);
	free(numbers);
}

void state_load_files(struct state *state, const struct pack_set *set)
{
	if (trust_is_required(&state->agent->trust))
		return;

	struct buffer part = { 0 };
	int fd = state_file_open(state->agent, TREES, state->name);
	bool is_ours = fd >= 0 && state_file_read_part(fd, &part) &&
		       wire_take_label(&(struct wire_in){ .at = part.data, .left = part.size }, LABEL);

	if (is_ours && state_file_read_part(fd, &part))
		decode_files(state, &(struct wire_in){ .at = part.data, .left = part.size }, set);
	io_close(fd);
	buffer_free(&part);
}

static void encode_file(const struct state *state, const struct known_file *file, struct wire_out *out)
{
	wire_put_varint(out, file->stamp.device);
	wire_put_varint(out, file->stamp.inode);
	wire_put_varint(out, file->stamp.size);
	wire_put_u64(out, (uint64_t)file->stamp.mtime);
	wire_put_u64(out, (uint64_t)file->stamp.ctime);
	wire_put_varint(out, file->run_count);
	for (size_t i = 0; i < file->run_count; i++) {
		const struct run *run = &state->runs.items[file->first_run + i];

		wire_put_varint(out, run->frame);
		wire_put_varint(out, run->offset);
		wire_put_varint(out, run->size);
	}
}

static void encode_files(const struct state *state, const struct pack_set *set, int64_t moment,
			 struct wire_out *out)
{
	char boot[MACHINE_BOOT_ID_SIZE];

	machine_boot_id(boot);
	wire_put_string(out, boot);
	wire_put_u32(out, (uint32_t)set->frames.count);
	for (size_t i = 0; i < set->frames.count; i++)
		wire_put_bytes(out, set->frames.items[i].digest, DIGEST_SIZE);
	for (size_t i = 0; i < state->files.count; i++)
		if (state->files.items[i].run_count > 0 &&
		    stamp_is_settled(&state->files.items[i].stamp, moment))
			encode_file(state, &state->files.items[i], out);
}

void state_write(struct state *state, const struct state_origin *origin, const struct pack_set *set,
		 int64_t moment)
{
	struct buffer parts[2] = { { 0 } };
	struct wire_out head = { .buffer = &parts[0] }, files = { .buffer = &parts[1] };

	wire_put_string(&head, LABEL);
	wire_put_string(&head, origin->key);
	wire_put_string(&head, origin->store);
	wire_put_u32(&head, origin->was_restored);
	if (set)
		encode_files(state, set, moment, &files);
	if (!head.failed)
		state_file_write(state->agent, TREES, state->name, parts, set && !files.failed ? 2 : 1);
	buffer_free(&parts[0]);
	buffer_free(&parts[1]);
}

void state_note_damaged_pack(const struct agent *agent, const char *name)
{
	state_file_write(agent, DAMAGED, name, NULL, 0);
}

bool state_pack_is_damaged(const struct agent *agent, const char *name)
{
	int fd = state_file_open(agent, DAMAGED, name);

	io_close(fd);
	return fd >= 0;
}
