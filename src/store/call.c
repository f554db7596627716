#include "store/call.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "store/driver.h"

static bool name_object(const struct store *store, const char *key, struct object_name *name,
			struct error *error)
{
	if (store->has_plain_names && !naming_is_simple(key))
		return fail(error, ERROR_USAGE, "'%s' cannot be the name of an object in %s", key,
			    store->name);
	if (!naming_encode(key, name, error))
		return false;
	if (store->has_plain_names || backend_has(store->backend, DRIVER_TAKES_KEYS))
		snprintf(name->text, sizeof(name->text), "%s", key);
	if (store_is_encrypted(store) && !backend_has(store->backend, DRIVER_TAKES_KEYS))
		memcpy(strchr(name->text, '\0'), NAMING_ENCRYPTED_SUFFIX, sizeof(NAMING_ENCRYPTED_SUFFIX));
	return true;
}

bool operation_start(struct operation *operation, const struct store *store, const char *key,
		     const char *method, enum span_purpose purpose, struct error *error)
{
	struct object_name name = { "" };
	bool is_named = key && !store_has(store, STORE_ONE_OBJECT);

	*operation = (struct operation){ .store = store, .backend = store->backend, .name = "" };
	if (is_named && !name_object(store, key, &name, error))
		return false;
	operation->source = is_named ? naming_join(store->name, name.text) : text_copy(store->name);
	operation->key = is_named ? text_copy(key) : NULL;
	if (is_named)
		operation->name =
			strchr(operation->source, '\0') - strlen(name.text) - strlen(store->directory);
	operation->span = (struct span){ .event = SPAN_OPERATION,
					 .purpose = purpose,
					 .source = operation->source,
					 .backend = store->backend->driver->name,
					 .method = method,
					 .attempt = 1 };
	monitor_start(&operation->span);
	return true;
}

void operation_finish(struct operation *operation, const struct error *failure)
{
	monitor_finish(&operation->span, failure ? failure->message : "ok");
	free(operation->source);
	free(operation->key);
	operation->source = operation->key = NULL;
}

bool store_key_of(const struct store *store, const char *name, char key[KEY_LIMIT + 1])
{
	struct object_name stem;

	if (store_is_encrypted(store)) {
		if (!text_ends_with(name, NAMING_ENCRYPTED_SUFFIX) || strlen(name) >= sizeof(stem.text))
			return false;
		*(char *)mempcpy(stem.text, name, strlen(name) - strlen(NAMING_ENCRYPTED_SUFFIX)) = '\0';
		name = stem.text;
	}
	if (!store->has_plain_names)
		return naming_decode(name, key);
	snprintf(key, KEY_LIMIT + 1, "%.*s", KEY_LIMIT, name);
	return *name && naming_is_simple(name);
}

bool store_key_at(const struct store *store, const char *name, char key[KEY_LIMIT + 1])
{
	return text_starts_with(name, store->directory) &&
	       store_key_of(store, name + strlen(store->directory), key);
}

struct call call_aside(const struct call *call, struct error *error)
{
	return (struct call){ .operation = call->operation, .cancel = call->cancel, .error = error };
}

bool call_again(struct call *call)
{
	return retry_again(&call->retry, &call->operation->backend->policy, call->cancel, call->error);
}

void call_start_request(const struct call *call, struct span *span, const char *method,
			enum span_purpose purpose, uint64_t offset, uint64_t size)
{
	*span = (struct span){ .event = SPAN_REQUEST,
			       .purpose = purpose,
			       .operation_id = call->operation->span.operation_id,
			       .source = call->operation->source,
			       .backend = call->operation->span.backend,
			       .method = method,
			       .offset = offset,
			       .size = size,
			       .attempt = call->retry.repeats + 1 };
	monitor_start(span);
}

/* NFS reports a failed write at close, and any close of the file will do. */
bool driver_flush(const struct local_file *file)
{
	int copy = fcntl(file->fd, F_DUPFD_CLOEXEC, 0);

	return copy >= 0 && (close(copy) == 0 || errno == EINTR);
}

/* A proxy that compresses makes an ETag weak, and leaves the rest of it. */
static const char *opaque_part(const char *tag)
{
	return text_starts_with(tag, "W/") ? tag + 2 : tag;
}

bool driver_same_version(const struct store_version *a, const struct store_version *b)
{
	if (a->size != b->size && a->size != STORE_UNSIZED && b->size != STORE_UNSIZED)
		return false;
	if (a->tag[0] && b->tag[0])
		return strcmp(opaque_part(a->tag), opaque_part(b->tag)) == 0;
	return !a->modified || !b->modified || a->modified == b->modified;
}

bool driver_has_odd_segment(const char *path)
{
	for (size_t length; *path; path += length + (path[length] == '/')) {
		length = strcspn(path, "/");
		if (length <= 2 && strspn(path, ".") == length)
			return true;
	}
	return false;
}
