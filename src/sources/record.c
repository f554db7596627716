#include "sources/record.h"

#include <string.h>

#include "cachepipe/fs/path/path.h"

#define KIND_SHIFT 9

/* The kinds, in the order of their numbers in a record. */
static const enum entry_kind kinds[] = { ENTRY_FILE, ENTRY_DIRECTORY, ENTRY_SYMLINK, ENTRY_SPECIAL };

static uint64_t kind_and_mode(const struct source_file *source)
{
	uint64_t number = 0;

	while (kinds[number] != source->kind)
		number++;
	return number << KIND_SHIFT | source->mode;
}

static size_t shared_length(const char *a, const char *b)
{
	size_t length = 0;

	while (a[length] && a[length] == b[length])
		length++;
	return length;
}

/* The sources at and below a root. There are none if all of it is cached. */
static const struct source_file *sources_of(const struct source_list *list, const struct source_root *root,
					    size_t *count)
{
	const struct source_file *first = source_list_find(list, root->path);

	*count = first ? first->end - (size_t)(first - list->items) : 0;
	return first;
}

static void encode_root(const struct source_list *list, const struct source_root *root, struct wire_out *out)
{
	const char *previous = "";
	size_t count;
	const struct source_file *sources = sources_of(list, root, &count);

	wire_put_string(out, root->name);
	wire_put_varint(out, count);
	for (size_t i = 0; i < count; i++) {
		const char *name = path_within(sources[i].path, root->path);
		size_t shared = shared_length(name, previous), rest = strlen(name + shared);

		wire_put_varint(out, shared);
		wire_put_varint(out, rest);
		wire_put_bytes(out, name + shared, rest);
		wire_put_varint(out, kind_and_mode(&sources[i]));
		wire_put_u64(out, (uint64_t)sources[i].stamp.mtime);
		wire_put_bytes(out, sources[i].digest, DIGEST_SIZE);
		previous = name;
	}
}

bool record_encode(const struct source_list *list, const struct source_scope *scope, struct buffer *record,
		   struct error *error)
{
	struct wire_out out = { .buffer = record };

	wire_put_varint(&out, scope->roots.count);
	for (size_t i = 0; i < scope->roots.count; i++)
		encode_root(list, &scope->roots.items[i], &out);
	return !out.failed || fail_memory(error);
}

static void digest_root(const struct source_list *list, const struct source_root *root,
			struct digester *digester)
{
	size_t count;
	const struct source_file *sources = sources_of(list, root, &count);

	for (size_t i = 0; i < count; i++) {
		const char *name = path_within(sources[i].path, root->path);
		uint64_t number = kind_and_mode(&sources[i]);
		const uint8_t bytes[] = { (uint8_t)number, (uint8_t)(number >> 8) };

		if (sources[i].kind != ENTRY_FILE && sources[i].kind != ENTRY_SYMLINK)
			continue;
		digester_add(digester, root->name, strlen(root->name) + 1);
		digester_add(digester, name, strlen(name) + 1);
		digester_add(digester, bytes, sizeof(bytes));
		digester_add(digester, sources[i].digest, DIGEST_SIZE);
	}
}

bool record_digest_content(const struct source_list *list, const struct source_scope *scope,
			   uint8_t digest[DIGEST_SIZE], struct error *error)
{
	struct digester digester;

	digester_begin(&digester);
	for (size_t i = 0; i < scope->roots.count; i++)
		digest_root(list, &scope->roots.items[i], &digester);
	return digester_end(&digester, digest, error);
}

void record_open(struct record_reader *reader, const struct buffer *record)
{
	*reader = (struct record_reader){ .in = { .at = record->data, .left = record->size } };
	reader->roots_left = wire_get_varint(&reader->in);
}

static bool refuse(struct record_reader *reader)
{
	reader->in.malformed = true;
	return false;
}

/* Goes on to a root that has sources left. */
static bool find_root(struct record_reader *reader)
{
	while (reader->sources_left == 0) {
		if (reader->roots_left == 0)
			return false;
		reader->roots_left--;
		reader->root = wire_get_string(&reader->in);
		reader->sources_left = wire_get_varint(&reader->in);
		reader->name[0] = '\0';
		if (!name_is_valid(reader->root))
			return refuse(reader);
	}
	return true;
}

static bool read_name(struct record_reader *reader)
{
	uint64_t shared = wire_get_varint(&reader->in), length = wire_get_varint(&reader->in);

	if (shared > strlen(reader->name) || length > NAME_LIMIT - shared || shared + length == 0)
		return refuse(reader);

	const uint8_t *rest = wire_get_span(&reader->in, (size_t)length);

	if (!rest || memchr(rest, '\0', (size_t)length))
		return refuse(reader);
	memcpy(reader->name + shared, rest, (size_t)length);
	reader->name[shared + length] = '\0';
	return true;
}

bool record_next(struct record_reader *reader, struct recorded *next)
{
	if (!find_root(reader) || !read_name(reader))
		return false;

	uint64_t number = wire_get_varint(&reader->in);

	if (number >> KIND_SHIFT >= COUNT_OF(kinds))
		return refuse(reader);
	reader->sources_left--;
	next->root = reader->root;
	next->name = reader->name;
	next->kind = kinds[number >> KIND_SHIFT];
	next->mode = (unsigned)number & 0777;
	next->mtime = (int64_t)wire_get_u64(&reader->in);
	next->digest = wire_get_span(&reader->in, DIGEST_SIZE);
	return !reader->in.malformed;
}

bool record_check(const struct record_reader *reader, struct error *error)
{
	return wire_check(&reader->in, "its record of sources", error);
}
