/* Readers of a local object, and of a remote one whose driver is scripted. */
#include "cachepipe/store/transfer/download.h"

#include <string.h>
#include <unistd.h>

#include "cachepipe/store/transfer/upload.h"
#include "store/driver.h"
#include "unit.h"

#define OBJECT_SIZE (40 * MIB + 17)

static const struct store_config config;
static struct spill spill = { .limit = UINT64_MAX };
static struct cancel cancel;
static struct ledger ledger;
static struct error error;
static uint8_t *object;

static _Atomic uint64_t furthest_asked, largest_asked;

static enum store_result get(struct call *call, struct remote_fetch *fetch)
{
	uint64_t end = fetch->end < OBJECT_SIZE ? fetch->end : OBJECT_SIZE;

	for (uint64_t seen = furthest_asked; seen < end;)
		atomic_compare_exchange_weak(&furthest_asked, &seen, end);
	for (uint64_t seen = largest_asked; seen < end - fetch->start;)
		atomic_compare_exchange_weak(&largest_asked, &seen, end - fetch->start);
	fetch->version = (struct store_version){ .size = OBJECT_SIZE };
	fetch->has_ranges = true;

	bool ok = fetch->deliver(fetch->context, object + fetch->start, end - fetch->start, call->error);

	fetch->start = end;
	return ok ? STORE_OK : STORE_FAILED;
}

static struct store *open_scripted(void)
{
	static const struct remote_driver remote = { .get = get };
	static const struct driver driver = { .name = "http",
					      .size = sizeof(struct backend),
					      .remote = &remote };

	cancel_init(&cancel, NULL);
	ledger_start(&ledger);
	object = malloc(OBJECT_SIZE);
	for (uint64_t i = 0; i + sizeof(i) <= OBJECT_SIZE; i += sizeof(i))
		memcpy(object + i, &i, sizeof(i));
	object[OBJECT_SIZE - 1] = 1;
	return driver_open_store(&driver, "scripted", 0, &config, &error);
}

static struct download *open_download(struct store *store)
{
	struct download *download;

	ck_assert_int_eq(download_open(store, "key", &download, &cancel, &ledger, &error), STORE_OK);
	ck_assert_uint_eq(download_size(download), OBJECT_SIZE);
	return download;
}

static struct download_reader *open_reader(struct download *download, const struct download_range *ranges,
					   size_t count, size_t memory)
{
	struct store_budget budget = { .memory = memory, .connections = 16, .spill = &spill };
	struct download_reader *reader =
		download_reader_open(download, ranges, count, &budget, &cancel, &ledger, &error);

	ck_assert_ptr_nonnull(reader);
	return reader;
}

static void expect(struct download_reader *reader, uint64_t start, uint64_t end)
{
	static uint8_t data[300007];

	for (size_t got; start < end; start += got) {
		size_t size = end - start < sizeof(data) ? (size_t)(end - start) : sizeof(data);

		ck_assert(download_read(reader, data, size, &got, &ledger, &error) && got == size);
		ck_assert(memcmp(data, object + start, size) == 0);
	}
}

static void check_ranges(struct store *store)
{
	const struct download_range ranges[] = {
		{ 3, 10 },
		{ 20, 20 },
		{ 4000, 70000 },
		{ 70000, 2 * MIB },
		{ 9 * MIB, 9 * MIB + 1 },
		{ 38 * MIB, DOWNLOAD_END },
	};
	struct download *download = open_download(store);
	struct download_reader *reader = open_reader(download, ranges, COUNT_OF(ranges), 8 * MIB);
	struct download_reader *other = open_reader(download, ranges + 2, 1, 8 * MIB);
	uint8_t byte;
	size_t got;

	for (size_t i = 0; i < COUNT_OF(ranges); i++)
		expect(reader, ranges[i].start, ranges[i].end == DOWNLOAD_END ? OBJECT_SIZE : ranges[i].end);
	ck_assert(download_read(reader, &byte, 1, &got, &ledger, &error) && got == 0);
	expect(other, ranges[2].start, ranges[2].end);
	download_reader_close(other);
	download_reader_close(reader);
	download_close(download);
}

START_TEST(remote_ranges_read_as_one_stream)
{
	struct store *store = open_scripted();

	check_ranges(store);
	store_close(store);
}

START_TEST(local_ranges_read_as_one_stream)
{
	char directory[] = "/tmp/cachepipe-download-XXXXXX";
	struct store_budget budget = { .spill = &spill };

	store_close(open_scripted());

	struct store *store = store_open(mkdtemp(directory), &config, &error);
	struct upload *upload = upload_open(store, "key", false, 0, &budget, &cancel, &error);

	ck_assert(upload && upload_write(upload, object, OBJECT_SIZE, &ledger, &error));
	ck_assert_int_eq(upload_commit(upload, &ledger, &error), STORE_OK);
	upload_close(upload);
	check_ranges(store);
	ck_assert_int_eq(store_remove(store, "key", &cancel, &error), STORE_OK);
	ck_assert_int_eq(rmdir(directory), 0);
	store_close(store);
}

START_TEST(connections_stay_within_the_budget_ahead_of_the_reader)
{
	struct store *store = open_scripted();
	struct download *download = open_download(store);
	struct download_reader *reader =
		open_reader(download, &(struct download_range){ 0, DOWNLOAD_END }, 1, 8 * MIB);

	for (uint64_t offset = 0; offset < 30 * MIB; offset += MIB) {
		expect(reader, offset, offset + MIB);
		ck_assert_uint_le(furthest_asked, offset + MIB + 8 * MIB);
	}
	ck_assert_uint_gt(largest_asked, MIB);
	download_reader_close(reader);
	download_close(download);
	store_close(store);
	ck_assert_uint_eq(spill.bytes, 0);
}

START_TEST(reader_ledger_sums_to_its_own_clock)
{
	struct store *store = open_scripted();
	int64_t start = ledger.until;
	struct download *download = open_download(store);
	struct download_reader *reader =
		open_reader(download, &(struct download_range){ 0, DOWNLOAD_END }, 1, 8 * MIB);

	for (uint64_t offset = 0; offset < 40 * MIB; offset += MIB) {
		expect(reader, offset, offset + MIB);
		ledger_tap(&ledger, STAGE_CODEC);
		ck_assert_int_eq(ledger_elapsed(&ledger), ledger.until - start);
	}
	download_reader_close(reader);
	download_close(download);
	store_close(store);
}

UNIT_MAIN("download", remote_ranges_read_as_one_stream, local_ranges_read_as_one_stream,
	  connections_stay_within_the_budget_ahead_of_the_reader, reader_ledger_sums_to_its_own_clock)
