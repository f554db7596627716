/*
 * conformance LOCATION: holds an empty store to the contracts in include/cachepipe/store/. What the store
 * says that it cannot do is left out. tests/cli/conformance.bats runs it against every driver.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cachepipe/store/marks.h"
#include "cachepipe/store/transfer/download.h"
#include "cachepipe/store/transfer/gather.h"
#include "cachepipe/store/transfer/upload.h"

/* Three parts of the least size that any store asks for. */
#define LARGE (11 * MIB + 3)
#define SMALL ((size_t)70001)

static struct spill spill = { .limit = UINT64_MAX };
static const struct store_budget budget = {
	.memory = 32 * MIB, .connections = 4, .part_size = 5 * MIB, .spill = &spill
};
static struct cancel cancel;
static struct error error;
static uint8_t bytes[LARGE + 64];

#define DEMAND(condition) demand(condition, #condition, __func__, __LINE__)

static void demand(bool holds, const char *text, const char *function, int line)
{
	if (holds)
		return;
	fprintf(stderr, "%s, line %d: %s does not hold (last error: %s)\n", function, line, text,
		error.message);
	_Exit(1);
}

/* An object's content is `size` of `bytes`, from `shift` on. */
static enum store_result put(struct store *store, const char *key, size_t shift, size_t size, bool overwrite)
{
	struct ledger ledger;
	struct upload *upload = upload_open(store, key, overwrite, 0, &budget, &cancel, &error);

	ledger_start(&ledger);
	DEMAND(upload && upload_write(upload, bytes + shift, size, &ledger, &error));

	enum store_result result = upload_commit(upload, &ledger, &error);

	upload_close(upload);
	return result;
}

static void demand_range(struct store *store, const char *key, size_t shift, struct download_range range)
{
	struct ledger ledger;
	struct download *download;
	size_t size = range.end - range.start, got;
	uint8_t *data = malloc(size + 1);

	ledger_start(&ledger);
	DEMAND(data && download_open(store, key, &download, &cancel, &ledger, &error) == STORE_OK);

	struct download_reader *reader =
		download_reader_open(download, &range, 1, &budget, &cancel, &ledger, &error);

	DEMAND(reader && download_read(reader, data, size + 1, &got, &ledger, &error));
	DEMAND(got == size && memcmp(data, bytes + shift + range.start, size) == 0);
	download_reader_close(reader);
	download_close(download);
	free(data);
}

static void demand_object(struct store *store, const char *key, size_t shift, size_t size)
{
	struct store_object object;

	DEMAND(store_stat(store, key, &object, &cancel, &error) == STORE_OK && object.size == size);
	demand_range(store, key, shift, (struct download_range){ 0, size });
}

static bool is_missing(struct store *store, const char *key)
{
	struct store_object object;

	return store_stat(store, key, &object, &cancel, &error) == STORE_MISSING;
}

static size_t count_listed(struct store *store, const char *prefix)
{
	struct store_listing listing;

	DEMAND(store_list(store, prefix, &listing, &cancel, &error) == STORE_OK);

	size_t count = listing.count;

	store_listing_free(&listing);
	return count;
}

static void a_tail_comes_with_the_size(struct store *store)
{
	const size_t sizes[] = { 0, 10, 64, SMALL };

	/* cachepipe writes no empty object, and GitHub's cache would take none. */
	for (size_t i = store_has(store, STORE_IMMUTABLE); i < COUNT_OF(sizes); i++) {
		struct store_object object;
		struct buffer tail = { 0 };
		size_t wanted = sizes[i] < 64 ? sizes[i] : 64;
		char key[32];

		snprintf(key, sizeof(key), "tail-%zu", i);
		DEMAND(store_stat_tail(store, key, &object, 64, &tail, &cancel, &error) == STORE_MISSING);
		DEMAND(put(store, key, 0, sizes[i], false) == STORE_OK);
		DEMAND(store_stat_tail(store, key, &object, 64, &tail, &cancel, &error) == STORE_OK);
		DEMAND(object.size == sizes[i] && tail.size == wanted);
		DEMAND(wanted == 0 || memcmp(tail.data, bytes + sizes[i] - wanted, wanted) == 0);
		buffer_free(&tail);
	}
}

static void a_key_is_replaced_only_on_request(struct store *store)
{
	DEMAND(put(store, "kept", 1, SMALL, false) == STORE_OK);
	DEMAND(is_missing(store, "kep") && is_missing(store, "KEPT") && is_missing(store, "kept-"));

	/* Not every server has a conditional write. */
	bool is_kept = put(store, "kept", 2, SMALL + 1, false) == STORE_EXISTS;

	demand_object(store, "kept", is_kept ? 1 : 2, is_kept ? SMALL : SMALL + 1);
	DEMAND(put(store, "kept", 3, LARGE, true) == STORE_OK);
	demand_object(store, "kept", 3, LARGE);
	demand_range(store, "kept", 3, (struct download_range){ 5 * MIB - 1, LARGE - 1 });
}

static void packs_are_apart_from_keys(struct store *store)
{
	DEMAND(put(store_packs(store), "apart", 1, LARGE, false) == STORE_OK);
	DEMAND(is_missing(store, "apart") && is_missing(store_marks(store), "apart"));
	DEMAND(is_missing(store, "@packs/apart"));
	demand_object(store_packs(store), "apart", 1, LARGE);
}

static void packs_and_marks_are_listed_and_removed_apart(struct store *store)
{
	struct store *packs = store_packs(store), *marks = store_marks(store);

	DEMAND(count_listed(marks, "") == 0);
	DEMAND(put(marks, "apart", 2, 0, false) == STORE_OK);
	DEMAND(count_listed(packs, "") == 1 && count_listed(packs, "ap") == 1 &&
	       count_listed(packs, "b") == 0);
	DEMAND(count_listed(marks, "") == 1 && count_listed(store, "ap") == 0);
	DEMAND(store_remove(packs, "apart", &cancel, &error) == STORE_OK);
	DEMAND(is_missing(packs, "apart") && !is_missing(marks, "apart"));
}

static void an_abandoned_upload_leaves_nothing(struct store *store)
{
	struct ledger ledger;
	struct upload *upload = upload_open(store, "abandoned", false, 0, &budget, &cancel, &error);

	ledger_start(&ledger);
	DEMAND(upload && upload_write(upload, bytes, LARGE, &ledger, &error));
	DEMAND(is_missing(store, "abandoned"));
	upload_close(upload);
	DEMAND(is_missing(store, "abandoned"));
}

static void any_key_has_an_object_of_its_own(struct store *store)
{
	char longest[KEY_LIMIT + 1] = "";
	const char *const keys[] = { "odd/../a b%2F?#&+,\xc3\xa9", "odd/", "ODD/", ".",
				     memset(longest, 'x', KEY_LIMIT) };

	for (size_t i = 0; i < COUNT_OF(keys); i++)
		DEMAND(put(store, keys[i], i, 100 + i, false) == STORE_OK);
	for (size_t i = 0; i < COUNT_OF(keys); i++)
		demand_object(store, keys[i], i, 100 + i);
	if (store_has(store, STORE_LISTS))
		DEMAND(count_listed(store, "odd/") == 2 && count_listed(store, "xx") == 1);
}

/* Reads the stream whole, and if it has an end holds it to the ranges: object N is `bytes` from N + 1 on. */
static enum store_result gather_all(const struct gather_plan *plan, size_t *missing)
{
	static uint8_t data[2 * LARGE];
	struct ledger ledger;
	size_t got, offset = 0;

	ledger_start(&ledger);

	struct gather *gather = gather_open(plan, &budget, &cancel, &ledger, &error);

	DEMAND(gather);

	enum store_result result = gather_read(gather, data, sizeof(data), &got, &ledger, &error);

	for (size_t i = 0; result == STORE_OK && i < plan->range_count; i++) {
		const struct gather_range *range = &plan->ranges[i];

		DEMAND(memcmp(data + offset, bytes + range->object + 1 + range->start,
			      range->end - range->start) == 0);
		offset += range->end - range->start;
	}
	DEMAND(result != STORE_OK || got == offset);
	*missing = gather_missing(gather);
	gather_close(gather);
	return result;
}

/*
 * The large pack is there already. The second store is only asked for what the first lacks, or has cut short.
 */
static void ranges_of_many_objects_are_one_stream(struct store *store)
{
	struct store *const stores[] = { store_packs(store), store };
	const struct gather_object objects[] = { { "apart", LARGE }, { "cut", SMALL }, { "lost", 1 } };
	const struct gather_range ranges[] = { { 0, 7, 3 * MIB }, { 1, 1, SMALL }, { 0, LARGE - 9, LARGE },
					       { 0, 0, 5 },       { 0, 5, 6 },     { 2, 0, 1 } };
	struct gather_plan plan = { stores, COUNT_OF(stores),    objects, COUNT_OF(objects),
				    ranges, COUNT_OF(ranges) - 1 };
	size_t missing;

	DEMAND(put(stores[0], "cut", 9, SMALL - 1, false) == STORE_OK);
	DEMAND(gather_all(&plan, &missing) == STORE_MISSING && missing == 1);
	DEMAND(put(stores[1], "cut", 2, SMALL, false) == STORE_OK);
	DEMAND(gather_all(&plan, &missing) == STORE_OK);
	plan.range_count++;
	DEMAND(gather_all(&plan, &missing) == STORE_MISSING && missing == 2);
	if (!store_has(store, STORE_IMMUTABLE))
		DEMAND(store_remove(stores[0], "cut", &cancel, &error) == STORE_OK);
}

static struct store_version version_of(struct store *store, const char *key)
{
	struct ledger ledger;
	struct download *download;

	ledger_start(&ledger);
	DEMAND(download_open(store, key, &download, &cancel, &ledger, &error) == STORE_OK);

	struct store_version version = *download_version(download);

	download_close(download);
	return version;
}

static void only_the_version_that_was_seen_is_removed(struct store *store)
{
	DEMAND(put(store, "version", 0, 10, false) == STORE_OK);

	struct store_version seen = version_of(store, "version");

	DEMAND(put(store, "version", 1, 11, true) == STORE_OK);
	DEMAND(store_remove_version(store, "version", &seen, &cancel, &error) == STORE_EXISTS);
	demand_object(store, "version", 1, 11);
	seen = version_of(store, "version");
	DEMAND(store_remove_version(store, "version", &seen, &cancel, &error) == STORE_OK);
	DEMAND(is_missing(store, "version"));
}

/* prune takes an object that is later than its listing for one that has been saved again. */
static void a_listing_agrees_with_a_download_and_shows_nested_stores(struct store *store)
{
	struct store *nested = store_open_nested(store, "inner");
	struct store_listing listing;

	DEMAND(nested && put(nested, "key", 0, 10, false) == STORE_OK);
	DEMAND(marks_renew(nested, "key", &cancel, &error));
	DEMAND(store_list(nested, "", &listing, &cancel, &error) == STORE_OK);
	DEMAND(listing.count == 1 && listing.nested.count == 0 && listing.has_marks && !listing.has_packs);

	struct store_version version = version_of(nested, "key");

	DEMAND(listing.items[0].size == 10 && version.modified != 0 &&
	       version.modified <= listing.items[0].modified);
	store_listing_free(&listing);
	DEMAND(store_list(store, "", &listing, &cancel, &error) == STORE_OK);
	DEMAND(listing.nested.count == 1 && strcmp(listing.nested.items[0], "inner") == 0);
	DEMAND(count_listed(store, "in") == 0 && is_missing(store, "key"));
	store_listing_free(&listing);
	store_close(nested);
}

static void demand_match(struct store *store, struct strings *prefixes, const char *wanted)
{
	char *matched;
	enum store_result result = store_match(store, prefixes, &matched, &cancel, &error);

	DEMAND(wanted ? result == STORE_OK && strcmp(matched, wanted) == 0 : result == STORE_MISSING);
	free(matched);
}

static void each_prefix_offers_a_key_and_no_pack(struct store *store)
{
	const char *const texts[] = { "ap", "@", "Ke", "none", "kept-", "tail-1", "a", "ke" };
	struct strings prefixes = { 0 };

	for (size_t i = 0; i < COUNT_OF(texts); i++)
		strings_add(&prefixes, texts[i]);
	demand_match(store, &prefixes, "tail-1");
	demand_match(store, &prefixes, "kept");
	demand_match(store, &prefixes, NULL);
	strings_free(&prefixes);
}

int main(int argc, char **argv)
{
	static const struct store_config config = { .retries = 2 };
	uint64_t state = 1;

	for (size_t i = 0; i < sizeof(bytes); i++) {
		state = state * 6364136223846793005U + 1;
		bytes[i] = (uint8_t)(state >> 56);
	}
	cancel_init(&cancel, NULL);
	DEMAND(argc == 2);

	struct store *store = store_open(argv[1], &config, &error);

	DEMAND(store);
	a_tail_comes_with_the_size(store);
	a_key_is_replaced_only_on_request(store);
	an_abandoned_upload_leaves_nothing(store);
	packs_are_apart_from_keys(store);
	ranges_of_many_objects_are_one_stream(store);
	if (!store_has(store, STORE_IMMUTABLE)) {
		packs_and_marks_are_listed_and_removed_apart(store);
		only_the_version_that_was_seen_is_removed(store);
	}
	if (store_has(store, STORE_LISTS))
		a_listing_agrees_with_a_download_and_shows_nested_stores(store);
	if (store_has(store, STORE_MATCHES))
		each_prefix_offers_a_key_and_no_pack(store);
	any_key_has_an_object_of_its_own(store);
	store_close(store);
	return 0;
}
