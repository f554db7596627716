#include "cachepipe/archive/stats.h"

#include <stdlib.h>
#include <string.h>

#include "cachepipe/archive/median.h"
#include "cachepipe/base/name.h"

static struct stats_row *last_of(const struct stats_rows *rows)
{
	return rows->count ? &rows->items[rows->count - 1] : NULL;
}

static struct stats_row *add_row(struct stats_rows *rows, const char *name, size_t length,
				 uint64_t first_entry)
{
	struct stats_row *row = array_add(rows);

	row->name = text_copy_part(name, length);
	row->first_entry = first_entry;
	return row;
}

static void add_to(struct stats_row *row, const struct stats_row *part)
{
	if (!row)
		return;
	row->entries += part->entries;
	row->bytes += part->bytes;
	row->hardlinks += part->hardlinks;
}

/* The innermost directory is complete: it joins its parent's sum, and perhaps the largest. */
static void close_directory(struct stats *stats)
{
	struct stats_rows *largest = &stats->largest;

	struct stats_row row = stats->open.items[--stats->open.count];
	size_t place = largest->count;

	array_add(largest);

	add_to(last_of(&stats->open), &row);
	for (; place > 0 && largest->items[place - 1].bytes < row.bytes; place--)
		largest->items[place] = largest->items[place - 1];
	largest->items[place] = row;
	if (largest->count > STATS_LARGEST)
		free(largest->items[--largest->count].name);
}

/* Directories are taken from the names, since another tool's archive need not have entries for them. */
static void enter_directories(struct stats *stats, const char *path, const struct entry *entry)
{
	while (stats->open.count > 0 && !name_within(entry->name, last_of(&stats->open)->name))
		close_directory(stats);

	const char *top = stats->open.count > 0 ? last_of(&stats->open)->name : path;
	const char *rest = name_within(entry->name, top);

	while (rest && strcmp(rest, ".") != 0) {
		const char *end = strchrnul(rest, '/');

		if (*end != '\0' || entry->kind == ENTRY_DIRECTORY)
			add_row(&stats->open, entry->name, (size_t)(end - entry->name), stats->entries);
		rest = *end != '\0' ? end + 1 : NULL;
	}
}

static bool add_file(struct stats *stats, uint64_t size)
{
	unsigned bucket = size ? 64 - (unsigned)__builtin_clzll(size) : 0;

	stats->files++;
	stats->content_bytes += size;
	stats->histogram[bucket < STATS_BUCKETS ? bucket : STATS_BUCKETS - 1]++;
	if (!stats->median)
		stats->median = median_new();
	return median_add(stats->median, size);
}

bool stats_add(struct stats *stats, const char *path, const struct entry *entry)
{
	const struct stats_row own = {
		.entries = 1,
		.bytes = entry->kind == ENTRY_FILE ? entry->size : 0,
		.hardlinks = entry->kind == ENTRY_HARDLINK,
	};
	bool same_path = stats->paths.count > 0 && strcmp(last_of(&stats->paths)->name, path) == 0;

	if (!same_path)
		add_row(&stats->paths, path, strlen(path), stats->entries);
	enter_directories(stats, path, entry);
	add_to(last_of(&stats->paths), &own);
	add_to(last_of(&stats->open), &own);
	stats->entries++;
	stats->directories += entry->kind == ENTRY_DIRECTORY;
	stats->symlinks += entry->kind == ENTRY_SYMLINK;
	stats->hardlinks += own.hardlinks;
	return entry->kind != ENTRY_FILE || add_file(stats, entry->size);
}

void stats_finish(struct stats *stats)
{
	while (stats->open.count > 0)
		close_directory(stats);
	stats->median_file_size = stats->median ? median_get(stats->median) : 0;
}

static void encode_rows(const struct stats_rows *rows, struct wire_out *out)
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

static void decode_rows(struct wire_in *in, struct stats_rows *rows)
{
	for (size_t count = wire_get_count(in, 33); count > 0; count--) {
		const char *name = wire_get_string(in);

		struct stats_row *row = add_row(rows, name, strlen(name), wire_get_u64(in));

		row->entries = wire_get_u64(in);
		row->bytes = wire_get_u64(in);
		row->hardlinks = wire_get_u64(in);
	}
}

void stats_encode(const struct stats *stats, struct wire_out *out)
{
	wire_put_u64(out, stats->entries);
	wire_put_u64(out, stats->files);
	wire_put_u64(out, stats->directories);
	wire_put_u64(out, stats->symlinks);
	wire_put_u64(out, stats->hardlinks);
	wire_put_u64(out, stats->content_bytes);
	wire_put_u64(out, stats->median_file_size);
	for (size_t i = 0; i < STATS_BUCKETS; i++)
		wire_put_u64(out, stats->histogram[i]);
	encode_rows(&stats->paths, out);
	encode_rows(&stats->largest, out);
}

void stats_decode(struct wire_in *in, struct stats *stats)
{
	stats->entries = wire_get_u64(in);
	stats->files = wire_get_u64(in);
	stats->directories = wire_get_u64(in);
	stats->symlinks = wire_get_u64(in);
	stats->hardlinks = wire_get_u64(in);
	stats->content_bytes = wire_get_u64(in);
	stats->median_file_size = wire_get_u64(in);
	for (size_t i = 0; i < STATS_BUCKETS; i++)
		stats->histogram[i] = wire_get_u64(in);
	decode_rows(in, &stats->paths);
	decode_rows(in, &stats->largest);
}

static void free_rows(struct stats_rows *rows)
{
	for (size_t i = 0; i < rows->count; i++)
		free(rows->items[i].name);
	free(rows->items);
}

void stats_free(struct stats *stats)
{
	free_rows(&stats->paths);
	free_rows(&stats->largest);
	free_rows(&stats->open);
	median_free(stats->median);
	*stats = (struct stats){ 0 };
}
