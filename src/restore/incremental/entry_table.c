#include "restore/incremental/entry_table.h"

#include <stdlib.h>
#include <string.h>

#include "cachepipe/base/memory.h"
#include "cachepipe/base/number.h"
#include "cachepipe/base/table.h"

struct builder {
	struct entry_table *entries;
	struct sink *sink;
	struct table stand_ins; /* By a file's item and a volume: the item that is the file there. */
	uint64_t wanted_bytes;
	struct buffer last_leaf; /* The name of the entry before, unless that was a directory. */
};

static bool fail_too_large(struct error *error)
{
	return fail(error, ERROR_FAILED,
		    "its list of entries is too large to hold (the limit is 4 GiB of names)");
}

static const char *text_at(const struct entry_table *entries, uint32_t offset)
{
	return (const char *)entries->text.data + offset;
}

static bool add_text(struct entry_table *entries, const char *text, size_t length, uint32_t *offset,
		     struct error *error)
{
	if (entries->text.size > UINT32_MAX)
		return fail_too_large(error);
	*offset = (uint32_t)entries->text.size;
	if (!buffer_append(&entries->text, text, length))
		return fail_memory(error);
	entries->text.size++;
	return true;
}

/* Neighbours in one directory share its name. */
static bool add_name(struct entry_table *entries, struct item *item, const char *name, struct error *error)
{
	const char *leaf = name_leaf(name);
	size_t length = (size_t)(leaf - name);
	const char *before = entries->count > 0 ? text_at(entries, item[-1].directory) : NULL;

	if (before && strncmp(before, name, length) == 0 && before[length] == '\0')
		item->directory = item[-1].directory;
	else if (!add_text(entries, name, length, &item->directory, error))
		return false;
	return add_text(entries, leaf, strlen(leaf), &item->leaf, error);
}

static bool add_run(struct entry_table *entries, struct run run, struct error *error)
{
	if (entries->runs.count == UINT32_MAX)
		return fail_too_large(error);
	if (!array_grow(&entries->runs))
		return fail_memory(error);
	entries->runs.items[entries->runs.count++] = run;
	return true;
}

static bool add_map(struct entry_table *entries, struct item *file, const struct extents *map,
		    struct error *error)
{
	struct extent *copy = array_grow(&entries->maps) ? calloc(map->count + 1, sizeof(*copy)) : NULL;

	if (!copy)
		return fail_memory(error);
	for (size_t i = 0; i < map->count; i++)
		copy[i] = map->items[i];
	entries->maps.items[entries->maps.count++] = (struct extents){ .items = copy, .count = map->count };
	file->map = (uint32_t)entries->maps.count;
	return true;
}

static bool add_file(struct entry_table *entries, struct item *file, const struct manifest_entry *next,
		     struct error *error)
{
	file->first_run = (uint32_t)entries->runs.count;
	file->run_count = (uint32_t)next->run_count;
	for (size_t i = 0; i < next->run_count; i++)
		if (!add_run(entries, next->runs[i], error))
			return false;
	return !next->map || add_map(entries, file, next->map, error);
}

/* Makes a hard link the file or symlink itself. */
static bool stand_in(struct entry_table *entries, struct item *link, const struct item *original,
		     struct error *error)
{
	struct item copy = *original;

	copy.directory = link->directory;
	copy.leaf = link->leaf;
	copy.volume = link->volume;
	copy.fate = FATE_DELIVER;
	copy.is_linked = false;
	copy.first_run = (uint32_t)entries->runs.count;
	*link = copy;
	for (uint32_t i = 0; i < original->run_count; i++)
		if (!add_run(entries, entries->runs.items[original->first_run + i], error))
			return false;
	return true;
}

static bool add_link(struct builder *builder, struct item *link, uint32_t original, struct error *error)
{
	struct entry_table *entries = builder->entries;

	link->shares = original;
	if (link->fate == FATE_SKIP)
		return true;
	if (entries->items[original].volume != link->volume) {
		uint64_t *known = table_at(&builder->stand_ins, original, link->volume);

		if (!known)
			return fail_memory(error);
		if (*known == 0) {
			*known = entries->count;
			return stand_in(entries, link, &entries->items[original], error);
		}
		link->shares = (uint32_t)*known;
	}
	entries->items[link->shares].is_linked = true;
	return true;
}

/* Whatever lies within a name comes right after it. */
static bool check_parent(struct builder *builder, const struct entry *entry, struct error *error)
{
	struct buffer *leaf = &builder->last_leaf;

	if (leaf->size > 0 && name_within(entry->name, buffer_text(leaf)))
		return fail_damaged(error, "'%s' lies beneath a file or symlink", entry->name);
	leaf->size = 0;
	if (entry->kind != ENTRY_DIRECTORY)
		buffer_add(leaf, entry->name, strlen(entry->name));
	return true;
}

static bool add_details(struct builder *builder, struct item *item, const struct manifest_entry *next,
			struct error *error)
{
	const struct entry *entry = &next->entry;

	switch (entry->kind) {
	case ENTRY_FILE:
		return add_file(builder->entries, item, next, error);
	case ENTRY_SYMLINK:
		return add_text(builder->entries, entry->link, strlen(entry->link), &item->symlink, error);
	case ENTRY_HARDLINK:
		return add_link(builder, item, (uint32_t)next->link_number, error);
	default:
		return true;
	}
}

static bool add_item(struct builder *builder, const struct manifest_entry *next, struct error *error)
{
	struct entry_table *entries = builder->entries;
	const struct entry *entry = &next->entry;
	uint32_t volume = builder->sink->type->volume_of(builder->sink, entry);

	if (entries->count == UINT32_MAX)
		return fail_too_large(error);
	if (!array_grow(entries))
		return fail_memory(error);

	struct item *item = &entries->items[entries->count];

	*item = (struct item){
		.size = entry->size,
		.mtime = entry->mtime,
		.owner = entry->owner,
		.volume = volume,
		.mode = (uint16_t)entry->mode,
		.kind = (uint8_t)entry->kind,
		.fate = volume == SINK_NO_VOLUME ? FATE_SKIP : FATE_DELIVER,
	};
	if (!add_name(entries, item, entry->name, error) || !add_details(builder, item, next, error))
		return false;
	entries->count++;

	/* A link that became a copy adds to the bytes that the manifest admits to. */
	if (item->fate != FATE_SKIP)
		builder->wanted_bytes += least(item->size, UINT64_MAX - builder->wanted_bytes);
	return budget_check_size(builder->sink->reading->job->agent, entries->count, builder->wanted_bytes,
				 error);
}

static bool add_items(struct builder *builder, struct manifest_cursor *cursor, struct error *error)
{
	for (struct manifest_entry next; manifest_next(cursor, &next, error);) {
		if (!next.entry.name)
			return true;
		if (!cancel_check(&builder->sink->reading->cancel, error))
			return false;
		if (!check_parent(builder, &next.entry, error) || !add_item(builder, &next, error))
			return false;
	}
	return false;
}

static bool add_notes(struct entry_table *entries, const struct sink *sink, struct error *error)
{
	bool has_stamps = sink->type->tree && sink->reading->job->agent->state_directory;

	entries->is_run_delivered = calloc(entries->runs.count + 1, sizeof(*entries->is_run_delivered));
	entries->stamps = has_stamps ? calloc(entries->count + 1, sizeof(*entries->stamps)) : NULL;
	if (!entries->is_run_delivered || (has_stamps && !entries->stamps))
		return fail_memory(error);
	return true;
}

bool entry_table_read(struct entry_table *entries, struct sink *sink, struct error *error)
{
	struct builder builder = { .entries = entries, .sink = sink };
	struct manifest_cursor *cursor = manifest_cursor_new(&sink->reading->archive.manifest, error);
	bool ok = cursor && add_items(&builder, cursor, error) && add_notes(entries, sink, error);

	manifest_cursor_free(cursor);
	table_free(&builder.stand_ins);
	buffer_free(&builder.last_leaf);
	return ok;
}

void entry_table_free(struct entry_table *entries)
{
	for (size_t i = 0; i < entries->maps.count; i++)
		free(entries->maps.items[i].items);
	free(entries->maps.items);
	free(entries->stamps);
	free(entries->is_run_delivered);
	free(entries->runs.items);
	buffer_free(&entries->text);
	free(entries->items);
	*entries = (struct entry_table){ 0 };
}

void entry_table_truncate(struct entry_table *entries, size_t count)
{
	entries->count = count;
	entries->capacity = count + 1;
	entries->items = memory_resize(entries->items, entries->capacity, sizeof(*entries->items));
	if (entries->stamps)
		entries->stamps = memory_resize(entries->stamps, entries->capacity, sizeof(*entries->stamps));
}

static const char *spell(const struct entry_table *entries, const struct item *item,
			 char name[NAME_LIMIT + 1])
{
	stpcpy(stpcpy(name, text_at(entries, item->directory)), text_at(entries, item->leaf));
	return name;
}

struct entry entry_table_entry(const struct entry_table *entries, const struct item *item,
			       struct entry_names *names)
{
	struct entry entry = {
		.name = spell(entries, item, names->name),
		.kind = item->kind,
		.mode = item->mode,
		.size = item->size,
		.mtime = item->mtime,
		.owner = item->owner,
	};

	if (item->kind == ENTRY_SYMLINK)
		entry.link = text_at(entries, item->symlink);
	else if (item->kind == ENTRY_HARDLINK)
		entry.link = spell(entries, &entries->items[item->shares], names->link);
	return entry;
}

void entry_table_stamp(const struct entry_table *entries, const struct item *file, struct stamp stamp)
{
	if (entries->stamps && stamp.size > 0)
		entries->stamps[file - entries->items] = stamp;
}

bool entry_table_place_data(const struct entry_table *entries, const struct item *file, uint64_t offset,
			    uint64_t size, struct extents *places)
{
	struct extent whole = { .size = file->size };
	const struct extents map = file->map ? entries->maps.items[file->map - 1]
					     : (struct extents){ .items = &whole, .count = 1 };

	for (size_t i = 0; i < map.count && size > 0; i++) {
		uint64_t before = least(offset, map.items[i].size);
		struct extent place = { map.items[i].offset + before,
					least(size, map.items[i].size - before) };

		offset -= before;
		size -= place.size;
		if (place.size == 0)
			continue;
		if (!array_grow(places))
			return false;
		places->items[places->count++] = place;
	}
	return true;
}

bool entry_writer_take_entry(struct entry_writer *writer, const struct item *item, struct error *error)
{
	/* A file that is one hole has a size, and no data. */
	const struct payload payload = {
		.kind = item->size > 0 ? PAYLOAD_FIRST_PIECE : PAYLOAD_WHOLE,
		.entry = entry_table_entry(writer->entries, item, &writer->names),
	};

	return writer->sink->type->take(writer->sink, &writer->worker, &payload, error);
}

static bool take_whole(struct entry_writer *writer, const struct item *file, struct payload payload,
		       struct error *error)
{
	struct stat written = { 0 };

	payload.written = writer->entries->stamps ? &written : NULL;
	if (!writer->sink->type->take(writer->sink, &writer->worker, &payload, error))
		return false;
	entry_table_stamp(writer->entries, file, stamp_of(&written));
	return true;
}

bool entry_writer_take_run(struct entry_writer *writer, const struct item *file, uint64_t offset,
			   const uint8_t *bytes, size_t size, struct error *error)
{
	struct payload payload = {
		.kind = PAYLOAD_WHOLE,
		.entry = entry_table_entry(writer->entries, file, &writer->names),
		.data = bytes,
	};

	if (size == file->size)
		return take_whole(writer, file, payload, error);
	writer->places.count = 0;
	if (!entry_table_place_data(writer->entries, file, offset, size, &writer->places))
		return fail_memory(error);
	payload.kind = offset == 0 ? PAYLOAD_FIRST_PIECE : PAYLOAD_NEXT_PIECE;
	payload.extents = writer->places.items;
	payload.extent_count = writer->places.count;
	return writer->sink->type->take(writer->sink, &writer->worker, &payload, error);
}

void entry_writer_report(struct entry_writer *writer, struct ledger *ledger)
{
	reading_add_tally(writer->sink->reading, &writer->worker.tally);
	ledger_tap(ledger, writer->sink->type->stage);
}

void entry_writer_close(struct entry_writer *writer)
{
	sink_worker_close(&writer->worker);
	free(writer->places.items);
}
