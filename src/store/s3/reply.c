#include "store/s3/reply.h"

#include <stdlib.h>
#include <string.h>

#include "cachepipe/http/reply.h"
#include "cachepipe/http/url.h"

void s3_parse_reply(const void *body, size_t size, struct s3_reply *reply)
{
	const struct xml_field fields[] = { XML_FIELD(NULL, reply->root), XML_FIELD("Code", reply->code),
					    XML_FIELD("Message", reply->message),
					    XML_FIELD("Region", reply->region),
					    XML_FIELD("UploadId", reply->upload_id) };

	*reply = (struct s3_reply){ 0 };
	if (!xml_read_fields(body, size, fields, COUNT_OF(fields)))
		reply->root[0] = '\0';
	if (strlen(reply->upload_id) == sizeof(reply->upload_id) - 1)
		reply->upload_id[0] = '\0';
}

struct listing {
	struct page_reader reader;
	char *next, *next_id;
	bool truncated, encoded, of_uploads;
};

static bool on_element(void *context, const struct xml_element *element)
{
	struct listing *listing = context;
	struct page_item *item = &listing->reader.item;

	if (xml_is(element, 2, "Key") || xml_is(element, 2, "Prefix")) {
		xml_keep(&item->name, element->text);
		return true;
	}
	if (xml_is(element, 2, "UploadId")) {
		xml_keep(&item->id, element->text);
		return true;
	}
	if (xml_is(element, 1, "NextContinuationToken") || xml_is(element, 1, "NextKeyMarker")) {
		xml_keep(&listing->next, element->text);
		return true;
	}
	if (xml_is(element, 1, "NextUploadIdMarker")) {
		xml_keep(&listing->next_id, element->text);
		return true;
	}

	if (xml_is(element, 2, "Size") && !reply_number(element->text, &item->size))
		item->size = 0;
	if (xml_is(element, 2, "LastModified") || xml_is(element, 2, "Initiated"))
		item->modified = reply_date(element->text);
	item->directory = xml_is(element, 1, "CommonPrefixes");
	listing->truncated |= xml_is(element, 1, "IsTruncated") && strcmp(element->text, "true") == 0;
	listing->encoded |= xml_is(element, 1, "EncodingType") && strcmp(element->text, "url") == 0;
	listing->of_uploads = xml_is(element, 0, "ListMultipartUploadsResult");
	listing->reader.recognised = listing->of_uploads || xml_is(element, 0, "ListBucketResult");
	return element->depth != 1 || page_end_item(&listing->reader);
}

static bool take_next(const struct listing *listing, struct page *page, struct error *error)
{
	if (!listing->truncated)
		return true;
	if (!listing->next || !*listing->next)
		return fail(error, ERROR_CORRUPT, "the listing is cut short, and does not say how to go on");
	if (listing->of_uploads)
		page->next = text_printf("%s\n%s", listing->next_id ? listing->next_id : "", listing->next);
	else
		page->next = text_copy(listing->next);
	return true;
}

bool s3_parse_page(const void *body, size_t size, struct page *page, struct error *error)
{
	struct listing listing = { .reader.page = page };
	bool ok = page_read_xml(body, size, on_element, &listing.reader, error) &&
		  take_next(&listing, page, error);

	/* A name that does not decode is not one of ours. */
	for (size_t i = 0; ok && listing.encoded && i < page->count; i++)
		if (!url_decode(page->items[i].name, true))
			page->items[i].name[0] = '\0';
	free(listing.next);
	free(listing.next_id);
	return ok;
}
