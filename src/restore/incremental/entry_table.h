/*
 * The entries of a manifest in memory, where workers can reach any of them by its number, with what a reading
 * is to do about each.
 *
 * Hard links are sorted out here. A *volume* is a set of names that the sink can link together. On each, the
 * first wanted name of a file becomes the file, whichever name the save met first, and the others link to it.
 */
#pragma once

#include "cachepipe/archive/incremental/manifest.h"
#include "restore/sink/sink.h"

enum fate {
	FATE_SKIP,    /* The sink does not want the entry. */
	FATE_DELIVER, /* The sink gets the entry. */
	FATE_COMPARE, /* The destination has a file there, which must be read to tell. */
	FATE_KEEP,    /* The file at the destination is right already. */
};

/* There may be millions, so names are offsets into the entry table's `text`. */
struct item {
	uint64_t size;
	struct timespec mtime;
	struct owner owner;
	uint32_t directory, leaf;
	uint32_t first_run, run_count;
	union {
		uint32_t map;     /* Of a file: its number among `maps` plus 1, or 0 without holes. */
		uint32_t symlink; /* Its text. */
		uint32_t shares;  /* Of a hard link: the item that it links to. */
	};
	uint32_t volume;
	uint16_t mode;
	uint8_t kind;   /* An `enum entry_kind`. */
	uint8_t fate;   /* An `enum fate`. */
	bool is_linked; /* A wanted hard link shares it. */
};

/* Starts zeroed. */
struct entry_table {
	struct item *items;
	size_t count, capacity;
	struct buffer text;
	struct runs runs; /* No two items share any. */
	struct {
		struct extents *items;
		size_t count, capacity;
	} maps;

	bool *is_run_delivered; /* For each run: whether it was copied from the old file. */
	struct stamp *stamps;   /* For each item; zero where unknown. NULL if no state will be written. */
};

/* Room for the names of one entry. */
struct entry_names {
	char name[NAME_LIMIT + 1], link[NAME_LIMIT + 1];
};

/* Reads and checks all the entries, for a sink that is prepared. Free the entry table whatever the result. */
bool entry_table_read(struct entry_table *entries, struct sink *sink, struct error *error);
void entry_table_free(struct entry_table *entries);

/* Drops the items from `count` on, and gives their memory back. The others may move. */
void entry_table_truncate(struct entry_table *entries, size_t count);

/* The entry points into `names`. */
struct entry entry_table_entry(const struct entry_table *entries, const struct item *item,
			       struct entry_names *names);

/* Notes that the file with this stamp has the item's bytes, if the entry table keeps stamps. */
void entry_table_stamp(const struct entry_table *entries, const struct item *file, struct stamp stamp);

/*
 * Appends to `places` where in the file its data belongs, from `offset` for `size` bytes. The data is the
 * file without its holes. False means out of memory.
 */
bool entry_table_place_data(const struct entry_table *entries, const struct item *file, uint64_t offset,
			    uint64_t size, struct extents *places);

/* Hands items to the sink for one worker. Set the first two fields, and zero the rest. */
struct entry_writer {
	struct sink *sink;
	const struct entry_table *entries;

	struct sink_worker worker;
	struct entry_names names;
	struct extents places;
};

/* Hands over an entry without any data. */
bool entry_writer_take_entry(struct entry_writer *writer, const struct item *item, struct error *error);

/*
 * Hands over the bytes of one run of a file, which stand at `offset` in its data. Runs may come in any order.
 */
bool entry_writer_take_run(struct entry_writer *writer, const struct item *file, uint64_t offset,
			   const uint8_t *bytes, size_t size, struct error *error);

/* After a batch of entries or runs: adds them to the job's progress, and their time to the ledger. */
void entry_writer_report(struct entry_writer *writer, struct ledger *ledger);

void entry_writer_close(struct entry_writer *writer);
