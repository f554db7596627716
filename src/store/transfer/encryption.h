/*
 * The filter between the archive and the transfer. Above it offsets and sizes are those of *plain* bytes, and
 * below it those of *stored* bytes, which are an age file. No driver knows of it.
 *
 * Encrypting and decrypting run on the caller's thread, with helpers for a long stretch, and are charged to
 * its ledger as compression.
 */
#pragma once

#include "cachepipe/archive/encryption/age.h"
#include "cachepipe/archive/stream.h"
#include "store/transfer/prefetch.h"

/* From one size to the other, for an object that has the usual header. Both keep STORE_UNSIZED. */
uint64_t encryption_stored_size(uint64_t plain_size);
uint64_t encryption_plain_size(uint64_t stored_size);

struct encryptor;

/*
 * Begins an object under a new file key, and under `name` unless that is NULL. Takes the memory that it needs
 * out of `budget`.
 */
struct encryptor *encryptor_open(const struct age_identity *identity, const char *name,
				 struct store_budget *budget, struct cancel *cancel, struct error *error);

/* Holds the latest chunk back, since it may be the last. */
bool encryptor_write(struct encryptor *encryptor, const void *data, size_t size, struct stream_out stored,
		     struct ledger *ledger, struct error *error);
bool encryptor_finish(struct encryptor *encryptor, struct stream_out stored, struct ledger *ledger,
		      struct error *error);

/* NULL is fine. */
void encryptor_close(struct encryptor *encryptor);

struct encrypted_object {
	uint64_t stored_size; /* May be STORE_UNSIZED, if the header has been read. */

	/* Without this, the decryptor fetches the header with the ranges, and it must be the usual one. */
	bool is_header_read;
	struct age_payload payload;
};

/* A chunk that has been decrypted. Starts zeroed. */
struct plain_chunk {
	bool is_filled, is_last;
	size_t object;
	uint64_t number;
	size_t size;
	uint8_t bytes[AGE_CHUNK_SIZE];
};

/* So many first bytes of an object hold its header and its first chunk. */
#define ENCRYPTION_HEAD_SIZE (AGE_HEADER_LIMIT + AGE_SEALED_CHUNK_SIZE)

/* Reads the object's header and first chunk from `head`, which has that many bytes or else all. */
bool encryption_open_head(const struct age_identities *identities, const struct buffer *head,
			  struct encrypted_object *object, struct plain_chunk *first, struct error *error);

/* Replaces the first bytes of an object with what their whole chunks decrypt to. */
bool encryption_open_start(const struct age_identities *identities, struct buffer *bytes, bool are_all,
			   struct error *error);

/* All that it points to must outlive the decryptor. */
struct decryption {
	const struct age_identities *identities;
	struct encrypted_object *objects;
	size_t object_count;

	/*
	 * For a stream that cannot go back: where one decryptor leaves its last chunk for the next. Or NULL.
	 */
	struct plain_chunk *carried;
};

struct decryptor;

/* For plain `ranges`, none of them empty. Takes the memory that it needs out of `budget`. */
struct decryptor *decryptor_open(const struct decryption *decryption, const struct prefetch_range *ranges,
				 size_t count, struct store_budget *budget, struct cancel *cancel,
				 struct error *error);

/* The ranges that `stored` must give, as one stream. Some may be empty. */
const struct prefetch_range *decryptor_stored_ranges(const struct decryptor *decryptor, size_t *count);

/* Reads `size` bytes, or fewer only at the end. Gives no byte that has not been authenticated. */
bool decryptor_read(struct decryptor *decryptor, struct stream_in stored, void *data, size_t size,
		    size_t *got, struct ledger *ledger, struct error *error);

/* After a failed read: whether an object's bytes were at fault, and which object's. */
bool decryptor_met_damage(const struct decryptor *decryptor, size_t *object);

/* NULL is fine. */
void decryptor_close(struct decryptor *decryptor);
