/*
 * filter encrypt|decrypt KEY-FILE URL: cachepipe's encryption without an archive. It copies standard input to
 * the object at URL, or that object to standard output. The URL may be "-".
 */
#include <stdio.h>
#include <string.h>

#include "cachepipe/job/encryption.h"
#include "cachepipe/store/transfer/download.h"
#include "cachepipe/store/transfer/upload.h"

static struct spill spill = { .directory = "/tmp", .limit = UINT64_MAX };
static const struct store_budget budget = {
	.memory = 64 * MIB, .connections = 2, .workers = 4, .spill = &spill
};
static struct cancel cancel;
static struct ledger ledger;
static struct error error;

/* Of an odd size, so that steps and chunks end in different places. */
static uint8_t bytes[3 * MIB + 1];

static bool encrypt_input(struct store *store)
{
	struct upload *upload = upload_open(store, NULL, true, 0, &budget, &cancel, &error);
	bool ok = upload != NULL;

	for (size_t size; ok && (size = fread(bytes, 1, sizeof(bytes), stdin)) > 0;)
		ok = upload_write(upload, bytes, size, &ledger, &error);
	ok = ok && upload_commit(upload, &ledger, &error) == STORE_OK;
	upload_close(upload);
	return ok;
}

static bool decrypt_object(struct store *store)
{
	const struct download_range all = { 0, DOWNLOAD_END };
	struct download *download;

	if (download_open(store, NULL, &download, &cancel, &ledger, &error) != STORE_OK)
		return false;

	struct download_reader *reader =
		download_reader_open(download, &all, 1, &budget, &cancel, &ledger, &error);
	bool ok = reader != NULL;

	for (size_t size = sizeof(bytes); ok && size == sizeof(bytes);)
		ok = download_read(reader, bytes, sizeof(bytes), &size, &ledger, &error) &&
		     fwrite(bytes, 1, size, stdout) == size;
	download_reader_close(reader);
	download_close(download);
	return ok;
}

static bool run(const char *verb, const struct age_identities *identities, const char *url)
{
	struct store *clear = store_open_object(url, &(struct store_config){ 0 }, &error);
	struct store *store =
		clear ? store_open_encrypted(clear, identities, identities->items[0].fingerprint) : NULL;
	bool ok = store && (strcmp(verb, "encrypt") == 0 ? encrypt_input(store) : decrypt_object(store));

	store_close(store);
	store_close(clear);
	return ok;
}

int main(int argc, char **argv)
{
	struct encryption encryption = { 0 };

	if (argc != 4)
		return 2;
	cancel_init(&cancel, NULL);
	ledger_start(&ledger);

	bool ok = encryption_load(&encryption, "the key", argv[2], &error) &&
		  run(argv[1], &encryption.identities, argv[3]);

	if (!ok)
		fprintf(stderr, "filter: %s\n", error.message);
	encryption_free(&encryption);
	cancel_destroy(&cancel);
	return !ok;
}
