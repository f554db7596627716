/* The record of when each unit of a cache was last used, and the rules that judge it. It touches no file. */
#pragma once

#include "cachepipe/archive/wire.h"

/* Times here are milliseconds since the epoch. */
struct last_use {
	int64_t time;        /* 0 for none. */
	uint32_t idle_saves; /* The saves since then. */
};

struct use_row {
	uint32_t id;
	struct last_use known;  /* The latest that this agent knows of. */
	struct last_use stored; /* What the cache in the store says; none if that cache lacks the unit. */
};

/* In the order of the ids. Starts zeroed; free `items`. */
struct use_record {
	struct use_row *items;
	size_t count, capacity;
};

/*
 * A hash of a unit's label. Units that share an id count as one, which only keeps the less used for longer.
 */
uint32_t use_id_of(const char *label, size_t length);

/* The row of a unit, or NULL. */
const struct use_row *use_record_find(const struct use_record *record, uint32_t id);

/*
 * Makes the record one of the units that are on disk. `seen` has a row for each, in any order and with
 * repeats, whose `known` time is that of a use, or none. A unit that is new to the record is used `now` at
 * the latest. It takes `seen` over.
 */
void use_record_observe(struct use_record *record, struct use_record *seen, int64_t now);

/* Takes `stored`, as it was decoded, for the record of the cache in the store. */
void use_record_merge_stored(struct use_record *record, const struct use_record *stored);

/* How one save judges the record. */
struct use_rules {
	int64_t now;
	int64_t keep_time;   /* 0 if units expire by saves, */
	unsigned keep_saves; /* and this if they expire by time. */

	/* The save counts against each unit that was last used before this; 0 if it counts against none. */
	int64_t counts_before;
	bool spares_stored; /* Trim only the units that the stored cache lacks already. */
};

bool use_row_is_trimmed(const struct use_row *row, const struct use_rules *rules);

/* Whether a unit has been used that the stored record puts in danger of being trimmed by another job. */
bool use_row_is_due(const struct use_row *row, const struct use_rules *rules);

/* The row as it is once the save has been made. */
struct use_row use_row_after_save(const struct use_row *row, const struct use_rules *rules);

/* The bytes of a record hold one of each row's two uses. */
enum use_column {
	USE_KNOWN,
	USE_STORED
};

void use_record_encode(const struct use_record *record, enum use_column column, int64_t now,
		       struct wire_out *out);

/*
 * Fills in the `known` uses of a zeroed record, with none later than `now`. Malformed input leaves it empty.
 */
void use_record_decode(struct wire_in *in, int64_t now, struct use_record *record);
