#include "store/azure/listing.h"

#include "cachepipe/http/reply.h"

/*
 * EnumerationResults holds NextMarker and Blobs. That holds each Blob or BlobPrefix, with its Name and
 * Properties.
 */
static bool on_element(void *context, const struct xml_element *element)
{
	struct page_reader *reader = context;
	struct page_item *item = &reader->item;

	if (xml_is(element, 3, "Name")) {
		xml_keep(&item->name, element->text);
		return true;
	}
	if (xml_is(element, 1, "NextMarker") && *element->text) {
		xml_keep(&reader->page->next, element->text);
		return true;
	}

	if (xml_is(element, 4, "Content-Length") && !reply_number(element->text, &item->size))
		item->size = 0;
	if (xml_is(element, 4, "Last-Modified"))
		item->modified = reply_date(element->text);
	item->directory = xml_is(element, 2, "BlobPrefix");
	reader->recognised = xml_is(element, 0, "EnumerationResults");
	return element->depth != 2 || page_end_item(reader);
}

bool azure_parse_page(const void *body, size_t size, struct page *page, struct error *error)
{
	struct page_reader reader = { .page = page };

	return page_read_xml(body, size, on_element, &reader, error);
}
