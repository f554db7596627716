#include "cli/commands/describe.h"

#include <inttypes.h>
#include <stdio_ext.h>
#include <string.h>

#include "cachepipe/base/text/escape.h"
#include "cachepipe/base/text/units.h"
#include "cachepipe/restore/inspect.h"
#include "cli/commands/transfer.h"
#include "cli/output/record.h"

#define BAR "##############################"

static const struct {
	char letter;
	const char *name;
} kinds[] = {
	[ENTRY_FILE] = { '-', "file" },       [ENTRY_DIRECTORY] = { 'd', "directory" },
	[ENTRY_SYMLINK] = { 'l', "symlink" }, [ENTRY_HARDLINK] = { 'h', "hardlink" },
	[ENTRY_SPECIAL] = { '?', "special" },
};

/* Where the entries go. In JSON they are written as they come, since there may be millions. */
struct lister {
	bool readable;
	struct output *json;
	uint64_t count;
};

static bool is_link(const struct entry *entry)
{
	return entry->kind == ENTRY_SYMLINK || entry->kind == ENTRY_HARDLINK;
}

static void print_entry(const struct entry *entry)
{
	char mode[] = "rwxrwxrwx";

	for (unsigned i = 0; i < 9; i++)
		if (!(entry->mode & 0400U >> i))
			mode[i] = '-';
	printf("%c%s %12" PRIu64 "  %s  ", kinds[entry->kind].letter, mode, entry->size,
	       record_time(entry->mtime.tv_sec).text);
	escape_print(stdout, entry->name);
	if (is_link(entry)) {
		fputs(entry->kind == ENTRY_SYMLINK ? " -> " : " link to ", stdout);
		escape_print(stdout, entry->link);
	}
	putchar('\n');
}

/* clang-format off */
static json_t *record_entry(const struct entry *entry)
{
	return json_pack("{so ss sI sI ss so}",
		"name", escape_json(entry->name),
		"kind", kinds[entry->kind].name,
		"mode", (json_int_t)entry->mode,
		"bytes", (json_int_t)entry->size,
		"modified", record_time(entry->mtime.tv_sec).text,
		"link", escape_json(is_link(entry) ? entry->link : NULL));
}
/* clang-format on */

static bool list_entry(void *context, const struct entry *entry, struct error *error)
{
	struct lister *lister = context;

	if (lister->readable)
		print_entry(entry);
	if (lister->json->file)
		output_json_part(lister->json, lister->count ? ", " : "", record_entry(entry));
	lister->count++;
	if (!ferror(stdout))
		return true;

	/* As under `| head`: stop reading the archive, and do not complain again when closing. */
	error_set_errno(error, "cannot write to standard output");
	__fpurge(stdout);
	clearerr(stdout);
	return false;
}

static uint64_t bucket_start(size_t bucket)
{
	return bucket ? UINT64_C(1) << (bucket - 1) : 0;
}

static void print_histogram(const uint64_t *histogram)
{
	size_t first = INSPECT_BUCKETS, last = 0;
	uint64_t most = 0;

	for (size_t i = 0; i < INSPECT_BUCKETS; i++) {
		if (histogram[i] == 0)
			continue;
		first = first < i ? first : i;
		last = i;
		most = most > histogram[i] ? most : histogram[i];
	}
	if (most == 0)
		return;
	puts("\nFile sizes");
	for (size_t i = first; i <= last; i++) {
		int length = (int)((double)histogram[i] / (double)most * (double)strlen(BAR));

		if (histogram[i] > 0)
			printf("  %5s %-11s %10" PRIu64 "  %.*s\n", i ? "under" : "empty",
			       i ? units_size(bucket_start(i + 1)).text : "", histogram[i],
			       length ? length : 1, BAR);
	}
}

static void print_rows(const char *title, const struct inspect_rows *rows)
{
	if (rows->count > 0)
		printf("\n%s\n", title);
	for (size_t i = 0; i < rows->count; i++) {
		printf("  %11s %10" PRIu64 " %-7s  ", units_size(rows->items[i].bytes).text,
		       rows->items[i].entries, units_entries(rows->items[i].entries));
		escape_print(stdout, rows->items[i].name);
		putchar('\n');
	}
}

static void print_field(const char *label, const char *text)
{
	printf("%-10s", label);
	escape_print(stdout, text);
	putchar('\n');
}

static double ratio(const struct report *report)
{
	return report->archive_bytes ? (double)report->content_bytes / (double)report->archive_bytes : 0;
}

static void print_inspection(const struct inspection *inspection, const struct outcome *outcome)
{
	const struct report *report = outcome->report;

	print_field("Key", outcome->restored.matched_key);
	if (inspection->format_version == 0)
		puts("Format    another tool's tar");
	else if (inspection->is_incremental)
		printf("Format    cachepipe %u, incremental: a manifest of %s, frames: %" PRIu64
		       ", in packs: %" PRIu64 " (%s)\n",
		       inspection->format_version, units_size(inspection->manifest_bytes).text,
		       inspection->frames, inspection->packs, units_size(inspection->pack_bytes).text);
	else
		printf("Format    cachepipe %u, frames: %" PRIu64 "\n", inspection->format_version,
		       inspection->frames);
	printf("Size      %s, unpacking to %s (ratio %.2f)\n", units_size(report->archive_bytes).text,
	       units_size(report->content_bytes).text, ratio(report));
	printf("Entries   %" PRIu64 " (files: %" PRIu64 ", directories: %" PRIu64 ", symlinks: %" PRIu64
	       ", hard links: %" PRIu64 ")\n",
	       report->entries, report->files, inspection->directories, inspection->symlinks,
	       inspection->hardlinks);
	print_field("Signer", report->signer.text[0] ? report->signer.text : "none");
	printf("Median    %s\n", units_size(report->median_file_size).text);
	for (size_t i = 0; i < inspection->asked.count; i++)
		print_field("Asked for", inspection->asked.items[i]);
	for (size_t i = 0; i < inspection->excludes.count; i++)
		print_field("Excluded", inspection->excludes.items[i]);
	print_rows("Paths", &inspection->paths);
	print_histogram(inspection->histogram);
	print_rows("Largest directories", &inspection->largest);
}

static json_t *record_strings(const struct strings *strings)
{
	json_t *array = json_array();

	for (size_t i = 0; i < strings->count; i++)
		record_append(&array, escape_json(strings->items[i]));
	return array;
}

/* clang-format off */
static json_t *record_rows(const struct inspect_rows *rows)
{
	json_t *array = json_array();

	for (size_t i = 0; i < rows->count; i++)
		record_append(&array, json_pack("{so sI sI}",
			"name", escape_json(rows->items[i].name),
			"entries", (json_int_t)rows->items[i].entries,
			"bytes", (json_int_t)rows->items[i].bytes));
	return array;
}

static json_t *record_histogram(const uint64_t *histogram)
{
	json_t *array = json_array();

	for (size_t i = 0; i < INSPECT_BUCKETS; i++)
		if (histogram[i] > 0)
			record_append(&array, json_pack("{sI sI sI}",
				"min_bytes", (json_int_t)bucket_start(i),
				"max_bytes", (json_int_t)(bucket_start(i + 1) - 1),
				"files", (json_int_t)histogram[i]));
	return array;
}

static json_t *record_inspection(const struct inspection *inspection, const struct report *report)
{
	return json_pack("{sI sI sb sI sI sI sf sI sI sI sI so so so so so}",
		"format_version", (json_int_t)inspection->format_version,
		"frames", (json_int_t)inspection->frames,
		"incremental", inspection->is_incremental,
		"manifest_bytes", (json_int_t)inspection->manifest_bytes,
		"packs", (json_int_t)inspection->packs,
		"pack_bytes", (json_int_t)inspection->pack_bytes,
		"ratio", ratio(report),
		"directories", (json_int_t)inspection->directories,
		"symlinks", (json_int_t)inspection->symlinks,
		"hardlinks", (json_int_t)inspection->hardlinks,
		"median_file_bytes", (json_int_t)report->median_file_size,
		"asked", record_strings(&inspection->asked),
		"excludes", record_strings(&inspection->excludes),
		"paths", record_rows(&inspection->paths),
		"histogram", record_histogram(inspection->histogram),
		"largest_directories", record_rows(&inspection->largest));
}
/* clang-format on */

/* Ends the object that holds the list of entries with the archive and the members of the usual report. */
static void finish_json(struct output *json, json_t *archive, json_t *report)
{
	const char *name;
	json_t *value;

	output_json_part(json, "], \"archive\": ", archive);
	if (!report)
		output_json_part(json, "", NULL);
	json_object_foreach(report, name, value)
	{
		fprintf(json->file, ", \"%s\": ", name);
		output_json_part(json, "", json_incref(value));
	}
	fputs("}\n", json->file);
	json_decref(report);
}

int describe_command(struct session *session)
{
	struct lister lister = { .readable = !session->json.is_stdout, .json = &session->json };
	struct inspect_listener listener = { session->options->files, list_entry, &lister };
	struct inspection inspection = { 0 };
	struct task *task = &session->tasks.items[0];
	const struct job job = { &session->agent, &task->cache, 1, &task->progress };
	struct report report;
	struct outcome outcome = {
		.command = COMMAND_INSPECT, .agent = job.agent, .cache = job.cache, .report = &report
	};

	if (session->json.file)
		fputs("{\"listing\": [", session->json.file);
	outcome.restored = inspect(&job, &task->restore_request, &listener, &inspection, &report);
	outcome.io = summary_take(&session->summary);

	bool found = report.result == REPORT_HIT ||
		     (report.result == REPORT_FALLBACK && !task->restore_request.exact_only);

	if (lister.readable)
		fflush(stdout);

	int status = transfer_conclude(session, &outcome);

	if (found && lister.readable && !session->options->files)
		print_inspection(&inspection, &outcome);
	if (session->json.file)
		finish_json(&session->json, found ? record_inspection(&inspection, &report) : json_null(),
			    record_report(&outcome));
	inspect_free(&inspection);
	restored_free(&outcome.restored);
	return status;
}
