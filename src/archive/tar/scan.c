#include "cachepipe/archive/tar/scan.h"

#include "archive/tar/plain.h"

static bool next_plain(struct tar_scan *scan, struct entry *entry, const uint8_t **data)
{
	const uint8_t *start = scan->tar->data + scan->offset;
	size_t left = scan->tar->size - scan->offset;
	size_t header_size = tar_plain_recognize(start, left, entry, scan->name);

	if (header_size == 0 || entry->size + tar_padding(entry->size) > left - header_size)
		return false;
	*data = entry->size > 0 ? start + header_size : NULL;
	scan->offset += header_size + (size_t)entry->size + tar_padding(entry->size);
	return true;
}

static bool next_by_reader(struct tar_scan *scan, struct entry *entry, const uint8_t **data,
			   struct error *error)
{
	const struct buffer rest = { .data = scan->tar->data + scan->offset,
				     .size = scan->tar->size - scan->offset };
	struct extent extent = { 0 };
	const void *run = NULL;

	if (!scan->reader) {
		scan->reader = tar_reader_of(&rest, error);
		scan->reader_start = scan->offset;
	}
	if (!scan->reader || !tar_reader_next(scan->reader, entry, error))
		return false;
	if (!entry->name)
		return true;
	if (entry->size > 0 && !tar_reader_data(scan->reader, &run, &extent, error))
		return false;
	*data = extent.offset == 0 && extent.size == entry->size ? run : NULL;
	if (!tar_reader_skip(scan->reader, error))
		return false;
	scan->offset = scan->reader_start + (size_t)tar_reader_position(scan->reader);
	return true;
}

bool tar_scan_next(struct tar_scan *scan, struct entry *entry, const uint8_t **data, struct error *error)
{
	*data = NULL;
	if (scan->offset >= scan->tar->size)
		*entry = (struct entry){ 0 };
	else if (!next_plain(scan, entry, data))
		return next_by_reader(scan, entry, data, error);
	tar_scan_close(scan);
	return true;
}

bool tar_scan_saw_end_marker(const struct tar_scan *scan)
{
	return scan->reader && tar_reader_saw_end_marker(scan->reader);
}

void tar_scan_close(struct tar_scan *scan)
{
	if (scan->reader)
		tar_reader_free(scan->reader);
	scan->reader = NULL;
}
