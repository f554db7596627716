#include "sources/registry.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cachepipe/archive/wire.h"
#include "cachepipe/base/digest.h"
#include "cachepipe/base/name.h"
#include "cachepipe/fs/path/path.h"
#include "sources/outputs.h"

#define CACHE_SUFFIX ".cache"
#define RECORD_SUFFIX ".record"

enum {
	FLAG_FILLED_OUTSIDE = 1 << 0,
	FLAG_PUT_BACK = 1 << 1,
	FLAG_EXPOSED = 1 << 2,
};

/* A cache's file in the registry. The paths are absolute, or relative to the top of the checkout. */
struct entry_file {
	struct buffer bytes;
	const char *directory; /* The working directory, which the PATHs start from. */
	struct strings paths, roots;
	struct sharer sharer;
};

struct file_name {
	char text[32];
};

/* What reading the registries comes to. */
struct tally {
	bool is_known;         /* This cache is in them. */
	bool has_any_put_back; /* Of the others that share its sources. */
};

static struct file_name own_file(const struct sharing *sharing, const char *suffix)
{
	struct file_name name;

	snprintf(name.text, sizeof(name.text), "%s%s", sharing->id, suffix);
	return name;
}

static const char *shorten(const char *path, const char *top)
{
	const char *relative = path_within(path, top);

	return relative ? relative : path;
}

static char *lengthen(const char *path, const char *top)
{
	return *path == '/' ? strdup(path) : name_join(top, path);
}

static void encode_identity(const struct site *site, const char *top, struct wire_out *out)
{
	wire_put_string(out, shorten(site->scope.places.work.resolved, top));
	wire_put_strings(out, &site->paths);
}

static bool encode(const struct sharing *sharing, const char *top, struct buffer *bytes)
{
	const struct site *site = sharing->site;
	const struct sharer *own = &sharing->own;
	struct wire_out out = { .buffer = bytes };
	struct strings roots = { 0 };

	for (size_t i = 0; i < site->roots.count; i++)
		out.failed |= !strings_add(&roots, shorten(site->roots.items[i].path, top));
	encode_identity(site, top, &out);
	wire_put_strings(&out, &roots);
	wire_put_u32(&out, (own->is_filled_outside ? FLAG_FILLED_OUTSIDE : 0U) |
				   (own->has_put_back ? FLAG_PUT_BACK : 0U) |
				   (own->is_exposed ? FLAG_EXPOSED : 0U));
	wire_put_u64(&out, (uint64_t)own->newest);
	strings_free(&roots);
	return !out.failed;
}

static bool decode(struct entry_file *file)
{
	struct wire_in in = { .at = file->bytes.data, .left = file->bytes.size };

	file->directory = wire_get_string(&in);
	wire_get_strings(&in, &file->paths);
	wire_get_strings(&in, &file->roots);

	uint32_t flags = wire_get_u32(&in);

	file->sharer = (struct sharer){ .is_filled_outside = flags & FLAG_FILLED_OUTSIDE,
					.has_put_back = flags & FLAG_PUT_BACK,
					.is_exposed = flags & FLAG_EXPOSED,
					.newest = (int64_t)wire_get_u64(&in) };
	return !in.malformed && !in.out_of_memory && file->paths.count > 0;
}

static bool name_cache(struct sharing *sharing, struct error *error)
{
	struct buffer identity = { 0 };
	struct wire_out out = { .buffer = &identity };
	uint8_t digest[DIGEST_SIZE];

	encode_identity(sharing->site, sharing->registries.items[0].top, &out);

	bool ok = out.failed ? fail_memory(error) : digest_of(identity.data, identity.size, digest, error);

	if (ok)
		digest_hex(digest, sizeof(sharing->id) / 2, sharing->id);
	buffer_free(&identity);
	return ok;
}

static int compare_registries(const void *a, const void *b)
{
	return strcmp(((const struct source_registry *)a)->path, ((const struct source_registry *)b)->path);
}

static bool has_registry(const struct sharing *sharing, const struct source_registry *registry)
{
	for (size_t i = 0; i < sharing->registries.count; i++)
		if (compare_registries(&sharing->registries.items[i], registry) == 0)
			return true;
	return false;
}

/* They are sorted so that everyone locks them in one order. */
static bool locate_registries(struct sharing *sharing, struct error *error)
{
	const struct site *site = sharing->site;

	for (size_t i = 0; i < site->roots.count; i++) {
		struct source_registry registry;
		bool ok = source_registry_locate(&registry, site, site->roots.items[i].path, error) &&
			  (array_grow(&sharing->registries) || fail_memory(error));

		if (ok && !has_registry(sharing, &registry))
			sharing->registries.items[sharing->registries.count++] = registry;
		else
			source_registry_close(&registry);
		if (!ok)
			return false;
	}
	qsort(sharing->registries.items, sharing->registries.count, sizeof(struct source_registry),
	      compare_registries);
	return true;
}

static bool overlaps_site(const struct site *site, const char *root)
{
	for (size_t i = 0; i < site->roots.count; i++)
		if (path_within(site->roots.items[i].path, root))
			return true;
	return site_holds(site, root);
}

static bool note_roots(struct sharing *sharing, const struct entry_file *file, const char *top, bool holds,
		       struct tally *tally, struct error *error)
{
	bool ok = true;

	for (size_t i = 0; ok && i < file->roots.count; i++) {
		char *root = lengthen(file->roots.items[i], top);
		bool is_shared = root && overlaps_site(sharing->site, root);

		ok = root != NULL;
		tally->has_any_put_back |= is_shared && file->sharer.has_put_back;
		if (is_shared && holds) {
			snprintf(sharing->holder, sizeof(sharing->holder), "%s", file->paths.items[0]);
			ok = strings_add(&sharing->held, root);
		}
		free(root);
	}
	return ok || fail_memory(error);
}

static bool note_other(struct sharing *sharing, const struct entry_file *file, const char *top,
		       struct tally *tally, struct error *error)
{
	char *directory = lengthen(file->directory, top);
	struct places places = { 0 };
	struct outputs outputs = { 0 };
	bool ok = directory ? places_find(&places, directory, error) : fail_memory(error);

	/* Where its PATHs cannot be looked at, they may hold anything. */
	if (ok && !outputs_find(&outputs, &places, &file->paths, top, sharing->site->job->cancel, error))
		outputs.are_filled = true;

	bool holds = outputs.are_filled || file->sharer.is_filled_outside;

	ok = ok && site_leave_out(sharing->site, &outputs.paths, error) &&
	     note_roots(sharing, file, top, holds, tally, error);
	outputs_free(&outputs);
	places_free(&places);
	free(directory);
	return ok;
}

static bool read_file(struct sharing *sharing, const struct source_registry *registry, const char *name,
		      struct tally *tally, struct error *error)
{
	struct entry_file file = { 0 };
	bool is_sound = source_registry_read(registry, name, &file.bytes) && decode(&file);
	bool ok = true;

	if (strcmp(name, own_file(sharing, CACHE_SUFFIX).text) == 0) {
		tally->is_known = is_sound;
		sharing->own = file.sharer;
	} else if (is_sound) {
		ok = note_other(sharing, &file, registry->top, tally, error);
	} else {
		tally->has_any_put_back = true;
		error_set(&sharing->failure, ERROR_FAILED, "cannot read %s/%s (remove it)", registry->path,
			  name);
	}
	strings_free(&file.roots);
	strings_free(&file.paths);
	buffer_free(&file.bytes);
	return ok;
}

static bool read_registry(struct sharing *sharing, const struct source_registry *registry,
			  struct tally *tally, struct error *error)
{
	struct strings names = { 0 };
	bool ok = true;

	if (!source_registry_list(registry, CACHE_SUFFIX, &names, &sharing->failure))
		tally->has_any_put_back = true;
	for (size_t i = 0; ok && i < names.count; i++)
		ok = read_file(sharing, registry, names.items[i], tally, error);
	strings_free(&names);
	return ok;
}

static bool look_at_own_paths(struct sharing *sharing, struct error *error)
{
	const struct site *site = sharing->site;
	struct outputs outputs = { 0 };
	bool ok = outputs_find(&outputs, &site->scope.places, &site->paths, sharing->registries.items[0].top,
			       site->job->cancel, error);

	sharing->is_filled = outputs.are_filled;
	sharing->own.is_filled_outside = outputs.are_filled_outside;
	outputs_free(&outputs);
	return ok;
}

bool sharing_open(struct sharing *sharing, struct site *site, bool to_write, struct error *error)
{
	struct tally tally = { 0 };

	*sharing = (struct sharing){ .site = site };
	if (!locate_registries(sharing, error) || !name_cache(sharing, error))
		return false;
	for (size_t i = 0; i < sharing->registries.count; i++) {
		struct source_registry *registry = &sharing->registries.items[i];

		if (to_write)
			source_registry_lock(registry, site->job->cancel, &sharing->failure);
		if (!cancel_check(site->job->cancel, error) ||
		    !read_registry(sharing, registry, &tally, error))
			return false;
	}
	if (!look_at_own_paths(sharing, error))
		return false;
	if (!tally.is_known)
		sharing->own.is_exposed = tally.has_any_put_back;
	sharing->own.is_exposed &= sharing->is_filled;
	return true;
}

void sharing_close(struct sharing *sharing)
{
	for (size_t i = 0; i < sharing->registries.count; i++)
		source_registry_close(&sharing->registries.items[i]);
	free(sharing->registries.items);
	strings_free(&sharing->held);
}

bool sharing_is_held(const struct sharing *sharing, const char *path)
{
	for (size_t i = 0; i < sharing->held.count; i++)
		if (path_within(path, sharing->held.items[i]))
			return true;
	return false;
}

bool sharing_write(struct sharing *sharing, struct error *error)
{
	bool ok = look_at_own_paths(sharing, error);

	for (size_t i = 0; ok && i < sharing->registries.count; i++) {
		const struct source_registry *registry = &sharing->registries.items[i];
		struct buffer bytes = { 0 };

		if (registry->lock < 0)
			continue;
		ok = encode(sharing, registry->top, &bytes) || fail_memory(error);
		if (ok)
			source_registry_write(registry, own_file(sharing, CACHE_SUFFIX).text, &bytes,
					      &sharing->failure);
		if (!sharing->is_filled)
			source_registry_remove(registry, own_file(sharing, RECORD_SUFFIX).text);
		buffer_free(&bytes);
	}
	return ok;
}

void sharing_keep_record(struct sharing *sharing, const struct buffer *record)
{
	const struct source_registry *registry = &sharing->registries.items[0];

	if (registry->lock >= 0)
		source_registry_write(registry, own_file(sharing, RECORD_SUFFIX).text, record,
				      &sharing->failure);
}

bool sharing_read_record(const struct sharing *sharing, struct buffer *record)
{
	return source_registry_read(&sharing->registries.items[0], own_file(sharing, RECORD_SUFFIX).text,
				    record);
}
