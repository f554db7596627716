#include "restore/incremental/roster.h"

#include <stdlib.h>
#include <string.h>

#include "cachepipe/base/number.h"
#include "cachepipe/base/table.h"

struct builder {
	struct roster *roster;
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

static const char *text_at(const struct roster *roster, uint32_t offset)
{
	return (const char *)roster->text.data + offset;
}

static bool add_text(struct roster *roster, const char *text, size_t length, uint32_t *offset,
		     struct error *error)
{
	if (roster->text.size > UINT32_MAX)
		return fail_too_large(error);
	*offset = (uint32_t)roster->text.size;
	if (!buffer_append(&roster->text, text, length))
		return fail_memory(error);
	roster->text.size++;
	return true;
}

/* Neighbours in one directory share its name. */
static bool add_name(struct roster *roster, struct item *item, const char *name, struct error *error)
{
	const char *leaf = name_leaf(name);
	size_t length = (size_t)(leaf - name);
	const char *before = roster->count > 0 ? text_at(roster, item[-1].directory) : NULL;

	if (before && strncmp(before, name, length) == 0 && before[length] == '\0')
		item->directory = item[-1].directory;
	else if (!add_text(roster, name, length, &item->directory, error))
		return false;
	return add_text(roster, leaf, strlen(leaf), &item->leaf, error);
}

static bool add_run(struct roster *roster, struct run run, struct error *error)
{
	if (roster->runs.count == UINT32_MAX)
		return fail_too_large(error);
	if (!array_grow(&roster->runs))
		return fail_memory(error);
	roster->runs.items[roster->runs.count++] = run;
	return true;
}

static bool add_map(struct roster *roster, struct item *file, const struct extents *map, struct error *error)
{
	struct extent *copy = array_grow(&roster->maps) ? calloc(map->count + 1, sizeof(*copy)) : NULL;

	if (!copy)
		return fail_memory(error);
	for (size_t i = 0; i < map->count; i++)
		copy[i] = map->items[i];
	roster->maps.items[roster->maps.count++] = (struct extents){ .items = copy, .count = map->count };
	file->map = (uint32_t)roster->maps.count;
	return true;
}

static bool add_file(struct roster *roster, struct item *file, const struct manifest_entry *next,
		     struct error *error)
{
	file->first_run = (uint32_t)roster->runs.count;
	file->run_count = (uint32_t)next->run_count;
	for (size_t i = 0; i < next->run_count; i++)
		if (!add_run(roster, next->runs[i], error))
			return false;
	return !next->map || add_map(roster, file, next->map, error);
}

/* Makes a hard link the file or symlink itself. */
static bool stand_in(struct roster *roster, struct item *link, const struct item *original,
		     struct error *error)
{
	struct item copy = *original;

	copy.directory = link->directory;
	copy.leaf = link->leaf;
	copy.volume = link->volume;
	copy.fate = FATE_DELIVER;
	copy.is_linked = false;
	copy.first_run = (uint32_t)roster->runs.count;
	*link = copy;
	for (uint32_t i = 0; i < original->run_count; i++)
		if (!add_run(roster, roster->runs.items[original->first_run + i], error))
			return false;
	return true;
}

static bool add_link(struct builder *builder, struct item *link, uint32_t original, struct error *error)
{
	struct roster *roster = builder->roster;

	link->shares = original;
	if (link->fate == FATE_SKIP)
		return true;
	if (roster->items[original].volume != link->volume) {
		uint64_t *known = table_at(&builder->stand_ins, original, link->volume);

		if (!known)
			return fail_memory(error);
		if (*known == 0) {
			*known = roster->count;
			return stand_in(roster, link, &roster->items[original], error);
		}
		link->shares = (uint32_t)*known;
	}
	roster->items[link->shares].is_linked = true;
	return true;
}

/* Whatever lies within a name comes right after it. */
static bool check_parent(struct builder *builder, const struct entry *entry, struct error *error)
{
	struct buffer *leaf = &builder->last_leaf;

	if (leaf->size > 0 && name_within(entry->name, buffer_text(leaf)))
		return fail_damaged(error, "'%s' lies beneath a file or symlink", entry->name);
	leaf->size = 0;
	if (entry->kind != ENTRY_DIRECTORY && !buffer_append(leaf, entry->name, strlen(entry->name)))
		return fail_memory(error);
	return true;
}

static bool add_details(struct builder *builder, struct item *item, const struct manifest_entry *next,
			struct error *error)
{
	const struct entry *entry = &next->entry;

	switch (entry->kind) {
	case ENTRY_FILE:
		return add_file(builder->roster, item, next, error);
	case ENTRY_SYMLINK:
		return add_text(builder->roster, entry->link, strlen(entry->link), &item->symlink, error);
	case ENTRY_HARDLINK:
		return add_link(builder, item, (uint32_t)next->link_number, error);
	default:
		return true;
	}
}

static bool add_item(struct builder *builder, const struct manifest_entry *next, struct error *error)
{
	struct roster *roster = builder->roster;
	const struct entry *entry = &next->entry;
	uint32_t volume = builder->sink->type->volume_of(builder->sink, entry);

	if (roster->count == UINT32_MAX)
		return fail_too_large(error);
	if (!array_grow(roster))
		return fail_memory(error);

	struct item *item = &roster->items[roster->count];

	*item = (struct item){
		.size = entry->size,
		.mtime = entry->mtime,
		.owner = entry->owner,
		.volume = volume,
		.mode = (uint16_t)entry->mode,
		.kind = (uint8_t)entry->kind,
		.fate = volume == SINK_NO_VOLUME ? FATE_SKIP : FATE_DELIVER,
	};
	if (!add_name(roster, item, entry->name, error) || !add_details(builder, item, next, error))
		return false;
	roster->count++;

	/* A link that became a copy adds to the bytes that the manifest admits to. */
	if (item->fate != FATE_SKIP)
		builder->wanted_bytes += least(item->size, UINT64_MAX - builder->wanted_bytes);
	return budget_check_size(builder->sink->reading->job, roster->count, builder->wanted_bytes, error);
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

static bool add_notes(struct roster *roster, const struct sink *sink, struct error *error)
{
	bool has_stamps = sink->type->selection && sink->reading->job->state_directory;

	roster->is_run_delivered = calloc(roster->runs.count + 1, sizeof(*roster->is_run_delivered));
	roster->stamps = has_stamps ? calloc(roster->count + 1, sizeof(*roster->stamps)) : NULL;
	if (!roster->is_run_delivered || (has_stamps && !roster->stamps))
		return fail_memory(error);
	return true;
}

bool roster_read(struct roster *roster, struct sink *sink, struct error *error)
{
	struct builder builder = { .roster = roster, .sink = sink };
	struct manifest_cursor *cursor = manifest_cursor_new(&sink->reading->manifest, error);
	bool ok = cursor && add_items(&builder, cursor, error) && add_notes(roster, sink, error);

	manifest_cursor_free(cursor);
	table_free(&builder.stand_ins);
	buffer_free(&builder.last_leaf);
	return ok;
}

void roster_free(struct roster *roster)
{
	for (size_t i = 0; i < roster->maps.count; i++)
		free(roster->maps.items[i].items);
	free(roster->maps.items);
	free(roster->stamps);
	free(roster->is_run_delivered);
	free(roster->runs.items);
	buffer_free(&roster->text);
	free(roster->items);
	*roster = (struct roster){ 0 };
}

static const char *spell(const struct roster *roster, const struct item *item, char name[NAME_LIMIT + 1])
{
	stpcpy(stpcpy(name, text_at(roster, item->directory)), text_at(roster, item->leaf));
	return name;
}

struct entry roster_entry(const struct roster *roster, const struct item *item, struct spelling *spelling)
{
	struct entry entry = {
		.name = spell(roster, item, spelling->name),
		.kind = item->kind,
		.mode = item->mode,
		.size = item->size,
		.mtime = item->mtime,
		.owner = item->owner,
	};

	if (item->kind == ENTRY_SYMLINK)
		entry.link = text_at(roster, item->symlink);
	else if (item->kind == ENTRY_HARDLINK)
		entry.link = spell(roster, &roster->items[item->shares], spelling->link);
	return entry;
}

void roster_stamp(const struct roster *roster, const struct item *file, struct stamp stamp)
{
	if (roster->stamps)
		roster->stamps[file - roster->items] = stamp;
}

bool roster_place_data(const struct roster *roster, const struct item *file, uint64_t offset, uint64_t size,
		       struct extents *places)
{
	struct extent whole = { .size = file->size };
	const struct extents map = file->map ? roster->maps.items[file->map - 1]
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
