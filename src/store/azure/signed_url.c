#include "store/azure/signed_url.h"

#include <stdio.h>
#include <string.h>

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
