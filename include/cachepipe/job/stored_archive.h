/* What an archive of ours has around its frames: the header, and the index with its attachments. */
#pragma once

#include "restore/reading.h"

/* Whether the object starts as an archive of ours does. */
bool container_is_ours(const struct reading *reading);

bool container_read_header(struct reading *reading, struct error *error);

/* Fetches and checks the index, unless that has been done. The download must be able to seek. */
bool container_read_index(struct reading *reading, struct error *error);

/* Then the same for the attachments that have been asked for. */
bool container_read_attachments(struct reading *reading, struct error *error);

/* Reads and checks all the rest of an incremental cache's object: index, attachments and manifest. */
bool container_read_manifest(struct reading *reading, struct error *error);

/* A reader that stands just after the header. The caller gives it its stream. */
struct reader container_frame_reader(struct reading *reading);
