#include "cachepipe/store/marks.h"

#include <string.h>

#include "cachepipe/archive/encryption/age.h"
#include "cachepipe/base/clock.h"
#include "cachepipe/base/digest.h"
#include "cachepipe/base/number.h"
#include "store/driver.h"

#define RENEWAL_AGE (SECOND * 60 * 60 * 24)

/* A job has its files by now, and a mark is not worth holding it up for longer. */
#define TIME_LIMIT (3 * SECOND)

/* A mark is not empty, since a request for a range of an empty object would not bring its time. */
static const uint8_t used[] = { 'u', 's', 'e', 'd', '\n' };

struct content {
	uint8_t bytes[AGE_USUAL_HEADER_SIZE + sizeof(used) + AGE_TAG_SIZE];
	size_t size;
};

bool marks_name_of(const char *key, struct mark_name *name, struct error *error)
{
	uint8_t digest[DIGEST_SIZE];

	if (!digest_of(key, strlen(key), digest, error))
		return false;
	digest_hex(digest, MARK_NAME_LENGTH / 2, name->text);
	return true;
}

/* A mark holds no secret, but all that an encrypted store holds is an age file. */
static bool make_content(const struct store *store, struct content *content, struct error *error)
{
	const struct age_chunks plain = { .bytes = used, .size = sizeof(used), .ends_file = true };
	struct age_payload payload;

	if (!store->identity) {
		*content = (struct content){ .size = sizeof(used) };
		memcpy(content->bytes, used, sizeof(used));
		return true;
	}
	content->size = sizeof(content->bytes);
	return age_write_header(store->identity, NULL, content->bytes, &payload, error) &&
	       age_seal(&payload, plain, content->bytes + payload.offset, error);
}

static bool read_content(void *context, uint64_t offset, void *data, size_t size, size_t *got,
			 struct error *error)
{
	const struct content *content = context;

	(void)error;
	offset = least(offset, content->size);
	*got = least(size, content->size - offset);
	memcpy(data, content->bytes + offset, *got);
	return true;
}

static enum store_result write_local(struct call *call, const struct local_driver *local,
				     const struct content *content)
{
	struct local_file file = { .fd = -1 };
	enum store_result result = STORE_FAILED;

	if (local->create(call, &file) && local->write(call, &file, content->bytes, content->size))
		result = local->publish(call, &file, true);
	local->close(&file);
	return result;
}

static enum store_result write_mark(struct call *call)
{
	const struct driver *driver = call->operation->backend->driver;
	struct content content;

	if (!make_content(call->operation->store, &content, call->error))
		return STORE_FAILED;

	const struct transport_source source = { .read = read_content,
						 .context = &content,
						 .size = content.size };

	return driver->local ? write_local(call, driver->local, &content)
			     : driver->remote->put(call, &source, true);
}

static enum store_result renew(struct call *call)
{
	struct look look = { 0 };
	enum store_result result = call->operation->backend->driver->stat(call, &look);

	if (result == STORE_OK && look.version.modified > clock_wall() - RENEWAL_AGE)
		return STORE_OK;

	/* A bucket that may not be listed refuses to say that a mark is missing. */
	if (result == STORE_FAILED && call->error->kind != ERROR_DENIED)
		return STORE_FAILED;
	return write_mark(call);
}

bool marks_renew(struct store *store, const char *key, struct cancel *cancel, struct error *error)
{
	struct operation operation;
	struct call call = { .operation = &operation,
			     .cancel = cancel,
			     .error = error,
			     .retry.deadline = clock_now() + TIME_LIMIT };
	struct mark_name name;
	enum store_result result;

	if (!store_has(store, STORE_LISTS) || store_has(store, STORE_IMMUTABLE))
		return true;
	if (!marks_name_of(key, &name, error) ||
	    !operation_start(&operation, store_marks(store), name.text, "mark", SPAN_METADATA, error))
		return false;

	/* Only what can be mended at once, such as a missing directory, gets another attempt. */
	do
		result = renew(&call);
	while (result == STORE_FAILED && call.retry.advice == RETRY_NOW && call_again(&call));
	operation_finish(&operation, result == STORE_FAILED ? error : NULL);
	return result != STORE_FAILED;
}
