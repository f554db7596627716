#include "store/azure/blocks.h"

#include <openssl/evp.h>
#include <stdio.h>
#include <string.h>

#include "cachepipe/base/digest.h"
#include "store/registry.h"
#include "store/remote/checksum.h"

/* All the ids of a blob must be of one length, even those of different writers. So this can never change. */
#define ID_SIZE 48
#define ID_TEXT_SIZE (ID_SIZE / 3 * 4 + 1)
#define UUID_BYTES 16

const struct part_limits azure_block_limits = { .least_size = MIB,
						.largest_size = (uint64_t)4000 * MIB,
						.count = 50000 };

/* The server refuses a body that does not match. */
static bool add_checksum(struct remote_request *request, const struct transport_source *source)
{
	struct checksum checksum;

	if (!checksum_of(source, CHECKSUM_MD5, &checksum, request->call->error))
		return false;
	if (checksum.base64[0])
		remote_add_header(request, "Content-MD5", checksum.base64);
	return true;
}

enum store_result azure_put_blob(struct remote_request *request, const struct transport_source *source,
				 bool overwrite)
{
	remote_add_header(request, "x-ms-blob-type", "BlockBlob");
	remote_add_header(request, "Content-Type", remote_media_type(request));
	return add_checksum(request, source) ? remote_put(request, source, overwrite) : STORE_FAILED;
}

/*
 * Writers of one name share its blocks, so an id starts with the upload's mark. It has the form that Azure's
 * SDK gives it, a UUID and an index from 0, because some other servers order the blocks by reading that.
 */
static void spell_id(const struct multipart *upload, size_t index, char text[ID_TEXT_SIZE])
{
	_Static_assert(sizeof(upload->mark) > UUID_BYTES, "the mark fills a UUID");
	char hex[2 * UUID_BYTES + 1], id[2 * ID_SIZE];

	digest_hex((const uint8_t *)upload->mark, UUID_BYTES, hex);
	snprintf(id, sizeof(id), "%.8s-%.4s-%.4s-%.4s-%.12s%012zu", hex, hex + 8, hex + 12, hex + 16,
		 hex + 20, index);
	EVP_EncodeBlock((unsigned char *)text, (const unsigned char *)id, ID_SIZE);
}

enum store_result azure_put_block(struct remote_request *request, const struct multipart *upload,
				  struct part *part)
{
	char id[ID_TEXT_SIZE];

	spell_id(upload, part->number - 1, id);
	remote_add_query(request, "comp", "block");
	remote_add_query(request, "blockid", id);
	remote_add_header(request, "Content-Type", "application/octet-stream");
	remote_set_body(request, part->source);
	request->offset = part->offset;
	if (!add_checksum(request, part->source) || remote_demand(request) != STORE_OK)
		return STORE_FAILED;
	if (!request->reply.sent_all)
		return remote_failed_for_now(request, "the server answered without reading the block");
	part->receipt = text_copy(id);
	return STORE_OK;
}

/* "Latest" also finds a block that is committed already, which makes the request safe to repeat. */
static void list_blocks(const struct strings *receipts, struct buffer *xml)
{
	buffer_printf(xml, "<?xml version=\"1.0\" encoding=\"utf-8\"?><BlockList>");
	for (size_t i = 0; i < receipts->count; i++)
		buffer_printf(xml, "<Latest>%s</Latest>", receipts->items[i]);
	buffer_printf(xml, "</BlockList>");
}

enum store_result azure_commit_blocks(struct remote_request *request, const struct strings *receipts,
				      bool overwrite)
{
	struct buffer xml = { 0 };

	list_blocks(receipts, &xml);
	request->action = "complete the upload of";
	request->purpose = SPAN_METADATA;
	request->wire.method = "PUT";
	request->wire.body = buffer_text(&xml);
	request->wire.digest_timeout =
		remote_digest_timeout(request, receipts->count * azure_block_limits.least_size);
	remote_add_query(request, "comp", "blocklist");
	remote_add_header(request, "Content-Type", "application/xml");
	remote_add_header(request, "x-ms-blob-content-type", remote_media_type(request));
	remote_add_condition(request, overwrite);

	enum store_result result = remote_perform(request);

	request->wire.body = NULL;
	buffer_free(&xml);
	if (result == STORE_FAILED && strcmp(request->verdict.code, "InvalidBlockList") == 0)
		return STORE_MISSING;
	return result;
}

void azure_interpret(struct remote_request *request)
{
	struct remote_verdict *verdict = &request->verdict;
	const char *code = transport_header(&request->reply, "x-ms-error-code");

	if (code)
		snprintf(verdict->code, sizeof(verdict->code), "%s", code);
	if (strcmp(verdict->code, "ContainerNotFound") == 0) {
		verdict->meaning = REMOTE_REFUSED;
		verdict->hint = "the container must be created first";
	} else if (request->create_only && strcmp(verdict->code, "BlobAlreadyExists") == 0) {
		verdict->meaning = REMOTE_TAKEN;
	} else if (strcmp(verdict->code, "Md5Mismatch") == 0) {
		verdict->meaning = REMOTE_PASSING;
	}
}

const struct remote_signer azure_signer = {
	.parameters = { "sig" },
	.put_header = "x-ms-blob-type: BlockBlob",
	.checks_md5 = true,
	.lacks_suffix_ranges = true,
	.interpret = azure_interpret,
};
