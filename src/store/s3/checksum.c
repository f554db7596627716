/*
 * Having the server check each body. CRC-32 comes first, since it costs next to nothing. A server that
 * refuses it gets Content-MD5, and so does one that passes it over, which shows in its not being repeated in
 * the reply.
 */
#include <strings.h>

#include "store/s3/protocol.h"

#define CRC32_HEADER "x-amz-checksum-crc32"

bool s3_add_checksum(struct remote_request *request, const struct transport_source *source,
		     enum checksum_kind kind, struct checksum *checksum)
{
	if (!checksum_of(source, kind, checksum, request->call->error))
		return false;
	if (checksum->base64[0])
		remote_add_header(request, kind == CHECKSUM_CRC32 ? CRC32_HEADER : "Content-MD5",
				  checksum->base64);
	return true;
}

static void give_up(const struct remote_request *request, enum checksum_kind kind)
{
	int expected = (int)kind;

	atomic_compare_exchange_strong(&s3_bucket_of(request->call)->checksum, &expected, expected + 1);
}

/* Some servers do not say which header it is that they do not know. */
static bool is_vague(const struct remote_request *request)
{
	if (request->verdict.meaning == REMOTE_UNIMPLEMENTED)
		return !request->create_only;
	return s3_code_is(request, "InvalidArgument") || s3_code_is(request, "InvalidRequest") ||
	       s3_code_is(request, "UnsupportedHeader");
}

static bool mentions(const struct remote_request *request, const char *word)
{
	return strcasestr(buffer_text(&request->reply.body), word) != NULL;
}

static bool is_objection(const struct remote_request *request)
{
	enum remote_meaning meaning = request->verdict.meaning;

	return meaning == REMOTE_UNIMPLEMENTED || (meaning == REMOTE_REFUSED && request->reply.status == 400);
}

bool s3_wants_crc32(const struct remote_request *request)
{
	return is_objection(request) && mentions(request, "crc32");
}

bool s3_refuses_checksum(const struct remote_request *request, enum checksum_kind kind)
{
	/* After CRC-32, a word about MD5 is a demand for it. */
	bool is_meant = mentions(request, "MD5");

	if (kind == CHECKSUM_CRC32)
		is_meant |= mentions(request, "checksum") || mentions(request, "crc32") || is_vague(request);
	if (kind == CHECKSUM_NONE || !is_objection(request) || !is_meant)
		return false;
	give_up(request, kind);
	return true;
}

bool s3_stored_other_bytes(const struct remote_request *request, enum checksum_kind kind)
{
	const char *etag = transport_header(&request->reply, "ETag");
	struct error ignored;
	struct checksum md5;

	if (kind != CHECKSUM_CRC32 || transport_header(&request->reply, CRC32_HEADER))
		return false;
	give_up(request, kind);

	/* An ETag is usually the MD5. Where it is something else, one body is sent twice. */
	return etag && checksum_of(request->wire.source, CHECKSUM_MD5, &md5, &ignored) &&
	       !strcasestr(etag, md5.hex);
}
