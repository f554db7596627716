#include "job/use_record.h"

#include "cachepipe/base/name.h"

#define DAY_IN_MILLISECONDS INT64_C(86400000)

uint32_t use_id_of(const char *label, size_t length)
{
	return (uint32_t)(name_hash(label, length, 0) >> 32);
}

static int compare_ids(const void *left, const void *right)
{
	const struct use_row *a = left, *b = right;

	return (a->id > b->id) - (a->id < b->id);
}

const struct use_row *use_record_find(const struct use_record *record, uint32_t id)
{
	const struct use_row key = { .id = id };

	return record->count > 0 ? bsearch(&key, record->items, record->count, sizeof(key), compare_ids)
				 : NULL;
}

/* Of two accounts of the same use, the one with more saves since is the newer. */
static struct last_use later_of(struct last_use a, struct last_use b)
{
	if (a.time != b.time)
		return a.time > b.time ? a : b;
	return a.idle_saves > b.idle_saves ? a : b;
}

/* Sorts the rows, and joins those of one unit. */
static void join_rows(struct use_record *record)
{
	size_t count = 0;

	if (record->count > 0)
		qsort(record->items, record->count, sizeof(*record->items), compare_ids);
	for (size_t i = 0; i < record->count; i++) {
		const struct use_row row = record->items[i];

		if (count == 0 || record->items[count - 1].id != row.id) {
			record->items[count++] = row;
			continue;
		}

		struct use_row *first = &record->items[count - 1];

		first->known = later_of(first->known, row.known);
		first->stored = later_of(first->stored, row.stored);
	}
	record->count = count;
}

void use_record_observe(struct use_record *record, struct use_record *seen, int64_t now)
{
	join_rows(seen);
	for (size_t i = 0; i < seen->count; i++) {
		struct use_row *row = &seen->items[i];
		const struct use_row *old = use_record_find(record, row->id);

		if (old)
			*row = (struct use_row){ row->id, later_of(row->known, old->known), old->stored };
		else if (row->known.time == 0)
			row->known.time = now;
	}
	free(record->items);
	*record = *seen;
	*seen = (struct use_record){ 0 };
}

void use_record_merge_stored(struct use_record *record, const struct use_record *stored)
{
	size_t own_count = record->count;

	for (size_t i = 0; i < own_count; i++)
		record->items[i].stored = (struct last_use){ 0 };
	for (const struct use_row *row = stored->items; row < stored->items + stored->count; row++)
		*array_add(record) = (struct use_row){ row->id, row->known, row->known };
	if (own_count > 0)
		join_rows(record);
}

static uint32_t idle_saves_after(const struct use_row *row, const struct use_rules *rules)
{
	bool is_counted = row->known.time < rules->counts_before && row->known.idle_saves < UINT32_MAX;

	return row->known.idle_saves + is_counted;
}

bool use_row_is_trimmed(const struct use_row *row, const struct use_rules *rules)
{
	if (rules->spares_stored && row->stored.time > 0)
		return false;
	if (rules->keep_saves > 0)
		return idle_saves_after(row, rules) >= rules->keep_saves;
	return rules->now - row->known.time > rules->keep_time;
}

/*
 * The test is made for each unit, and not for the record as a whole: jobs that share a cache use different
 * parts of it, and the first of them each day would otherwise keep the others from ever recording theirs.
 */
bool use_row_is_due(const struct use_row *row, const struct use_rules *rules)
{
	bool is_kept_briefly = rules->keep_time > 0 && rules->keep_time / 2 < DAY_IN_MILLISECONDS;
	int64_t interval = is_kept_briefly ? rules->keep_time / 2 : DAY_IN_MILLISECONDS;

	if (row->stored.time == 0 || row->known.time <= row->stored.time)
		return false;
	return row->known.time - row->stored.time >= interval ||
	       (rules->keep_saves > 0 && row->stored.idle_saves > rules->keep_saves / 2);
}

struct use_row use_row_after_save(const struct use_row *row, const struct use_rules *rules)
{
	struct use_row after = { row->id, .known = { row->known.time, idle_saves_after(row, rules) } };

	if (!use_row_is_trimmed(row, rules))
		after.stored = after.known;
	return after;
}

void use_record_encode(const struct use_record *record, enum use_column column, int64_t now,
		       struct wire_out *out)
{
	const struct use_row *end = record->items + record->count;
	uint64_t count = 0;
	uint32_t last_id = 0;

	for (const struct use_row *row = record->items; row < end; row++)
		count += column == USE_KNOWN || row->stored.time > 0;
	wire_put_u64(out, (uint64_t)now);
	wire_put_varint(out, count);
	for (const struct use_row *row = record->items; row < end; row++) {
		const struct last_use *use = column == USE_KNOWN ? &row->known : &row->stored;

		if (use->time == 0)
			continue;
		wire_put_varint(out, row->id - last_id);
		wire_put_varint(out, use->time < now ? (uint64_t)(now - use->time) : 0);
		wire_put_varint(out, use->idle_saves);
		last_id = row->id;
	}
}

void use_record_decode(struct wire_in *in, int64_t now, struct use_record *record)
{
	uint64_t written = wire_get_u64(in), id = 0;

	for (uint64_t left = wire_get_varint(in); left > 0 && !in->malformed; left--) {
		uint64_t step = wire_get_varint(in), age = wire_get_varint(in), saves = wire_get_varint(in);
		bool is_in_order = step <= UINT32_MAX - id && (step > 0 || record->count == 0);

		in->malformed |= !is_in_order || age >= written || saves > UINT32_MAX;
		id += step;

		int64_t time = written - age < (uint64_t)now ? (int64_t)(written - age) : now;

		*array_add(record) = (struct use_row){ (uint32_t)id, .known = { time, (uint32_t)saves } };
	}
	if (in->malformed)
		record->count = 0;
}
