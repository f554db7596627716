#include "cachepipe/archive/stats.h"

#include <stdlib.h>
#include <string.h>

#include "cachepipe/archive/median.h"
#include "cachepipe/base/name.h"

static struct census_row *last_of(const struct census_rows *rows)
{
	return rows->count ? &rows->items[rows->count - 1] : NULL;
}

static bool add_row(struct census_rows *rows, const char *name, size_t length, uint64_t first_entry)
{
	char *copy = array_grow(rows) ? strndup(name, length) : NULL;

	if (copy)
		rows->items[rows->count++] = (struct census_row){ .name = copy, .first_entry = first_entry };
	return copy;
}

static void add_to(struct census_row *row, const struct census_row *part)
{
	if (!row)
		return;
	row->entries += part->entries;
	row->bytes += part->bytes;
	row->hardlinks += part->hardlinks;
}

/* The innermost directory is complete: it joins its parent's sum, and perhaps the largest. */
static bool close_directory(struct census *census)
{
	struct census_rows *largest = &census->largest;

	if (!array_grow(largest))
		return false;

	struct census_row row = census->open.items[--census->open.count];
	size_t place = largest->count++;

	add_to(last_of(&census->open), &row);
	for (; place > 0 && largest->items[place - 1].bytes < row.bytes; place--)
		largest->items[place] = largest->items[place - 1];
	largest->items[place] = row;
	if (largest->count > CENSUS_LARGEST)
		free(largest->items[--largest->count].name);
	return true;
}

/* Directories are taken from the names, since another tool's archive need not have entries for them. */
static bool enter_directories(struct census *census, const char *path, const struct entry *entry)
{
	while (census->open.count > 0 && !name_within(entry->name, last_of(&census->open)->name))
		if (!close_directory(census))
			return false;

	const char *top = census->open.count > 0 ? last_of(&census->open)->name : path;
	const char *rest = name_within(entry->name, top);

	while (rest && strcmp(rest, ".") != 0) {
		const char *end = strchrnul(rest, '/');

		if ((*end != '\0' || entry->kind == ENTRY_DIRECTORY) &&
		    !add_row(&census->open, entry->name, (size_t)(end - entry->name), census->entries))
			return false;
		rest = *end != '\0' ? end + 1 : NULL;
	}
	return true;
}

static bool add_file(struct census *census, uint64_t size)
{
	unsigned bucket = size ? 64 - (unsigned)__builtin_clzll(size) : 0;

	census->files++;
	census->content_bytes += size;
	census->histogram[bucket < CENSUS_BUCKETS ? bucket : CENSUS_BUCKETS - 1]++;
	if (!census->median)
		census->median = median_new();
	return census->median && median_add(census->median, size);
}

bool census_add(struct census *census, const char *path, const struct entry *entry)
{
	const struct census_row own = {
		.entries = 1,
		.bytes = entry->kind == ENTRY_FILE ? entry->size : 0,
		.hardlinks = entry->kind == ENTRY_HARDLINK,
	};
	bool same_path = census->paths.count > 0 && strcmp(last_of(&census->paths)->name, path) == 0;

	if (!same_path && !add_row(&census->paths, path, strlen(path), census->entries))
		return false;
	if (!enter_directories(census, path, entry))
		return false;
	add_to(last_of(&census->paths), &own);
	add_to(last_of(&census->open), &own);
	census->entries++;
	census->directories += entry->kind == ENTRY_DIRECTORY;
	census->symlinks += entry->kind == ENTRY_SYMLINK;
	census->hardlinks += own.hardlinks;
	return entry->kind != ENTRY_FILE || add_file(census, entry->size);
}

bool census_finish(struct census *census)
{
	while (census->open.count > 0)
		if (!close_directory(census))
			return false;
	census->median_file_size = census->median ? median_get(census->median) : 0;
	return true;
}

static void encode_rows(const struct census_rows *rows, struct wire_out *out)
{
	wire_put_u32(out, (uint32_t)rows->count);
	for (size_t i = 0; i < rows->count; i++) {
		wire_put_string(out, rows->items[i].name);
		wire_put_u64(out, rows->items[i].first_entry);
		wire_put_u64(out, rows->items[i].entries);
		wire_put_u64(out, rows->items[i].bytes);
		wire_put_u64(out, rows->items[i].hardlinks);
	}
}

static void decode_rows(struct wire_in *in, struct census_rows *rows)
{
	for (size_t count = wire_get_count(in, 33); count > 0; count--) {
		const char *name = wire_get_string(in);

		if (!add_row(rows, name, strlen(name), wire_get_u64(in))) {
			in->out_of_memory = true;
			return;
		}

		struct census_row *row = &rows->items[rows->count - 1];

		row->entries = wire_get_u64(in);
		row->bytes = wire_get_u64(in);
		row->hardlinks = wire_get_u64(in);
	}
}

void census_encode(const struct census *census, struct wire_out *out)
{
	wire_put_u64(out, census->entries);
	wire_put_u64(out, census->files);
	wire_put_u64(out, census->directories);
	wire_put_u64(out, census->symlinks);
	wire_put_u64(out, census->hardlinks);
	wire_put_u64(out, census->content_bytes);
	wire_put_u64(out, census->median_file_size);
	for (size_t i = 0; i < CENSUS_BUCKETS; i++)
		wire_put_u64(out, census->histogram[i]);
	encode_rows(&census->paths, out);
	encode_rows(&census->largest, out);
}

void census_decode(struct wire_in *in, struct census *census)
{
	census->entries = wire_get_u64(in);
	census->files = wire_get_u64(in);
	census->directories = wire_get_u64(in);
	census->symlinks = wire_get_u64(in);
	census->hardlinks = wire_get_u64(in);
	census->content_bytes = wire_get_u64(in);
	census->median_file_size = wire_get_u64(in);
	for (size_t i = 0; i < CENSUS_BUCKETS; i++)
		census->histogram[i] = wire_get_u64(in);
	decode_rows(in, &census->paths);
	decode_rows(in, &census->largest);
}

static void free_rows(struct census_rows *rows)
{
	for (size_t i = 0; i < rows->count; i++)
		free(rows->items[i].name);
	free(rows->items);
}

void census_free(struct census *census)
{
	free_rows(&census->paths);
	free_rows(&census->largest);
	free_rows(&census->open);
	median_free(census->median);
	*census = (struct census){ 0 };
}
