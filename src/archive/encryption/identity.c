/* Keys are written in Bech32 (BIP 173): a prefix, "1", five bits to a character, and six of a checksum. */
#include "cachepipe/archive/encryption/identity.h"

#include <ctype.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/rand.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "cachepipe/base/buffer.h"
#include "cachepipe/base/digest.h"
#include "cachepipe/base/text/textfile.h"

#define KEY_DIGITS 52
#define CHECKSUM_DIGITS 6
#define SECRET_START AGE_SECRET_PREFIX "1"
#define SECRET_LENGTH (sizeof(SECRET_START) - 1 + KEY_DIGITS + CHECKSUM_DIGITS)

#define MAKE_A_KEY "(make one with: cachepipe keygen)"

static const char alphabet[] = "qpzry9x8gf2tvdw0s3jn54khce6mua7l";

static uint32_t add_to_checksum(uint32_t checksum, unsigned value)
{
	static const uint32_t generator[] = { 0x3b6a57b2, 0x26508e6d, 0x1ea119fa, 0x3d4233dd, 0x2a1462b3 };
	uint32_t next = (checksum & 0x1ffffff) << 5 ^ value;

	for (size_t i = 0; i < COUNT_OF(generator); i++)
		if (checksum >> (25 + i) & 1)
			next ^= generator[i];
	return next;
}

/* `prefix` and the result are in lower case. */
static void bech32_encode(const char *prefix, const uint8_t key[AGE_KEY_SIZE], char *text)
{
	uint32_t checksum = 1;

	for (const char *at = prefix; *at; at++)
		checksum = add_to_checksum(checksum, (unsigned)*at >> 5);
	checksum = add_to_checksum(checksum, 0);
	for (const char *at = prefix; *at; at++)
		checksum = add_to_checksum(checksum, (unsigned)*at & 31);
	text = stpcpy(stpcpy(text, prefix), "1");
	for (size_t bit = 0; bit < (size_t)KEY_DIGITS * 5; bit += 5) {
		size_t byte = bit / 8;
		unsigned pair = (unsigned)key[byte] << 8 | (byte + 1 < AGE_KEY_SIZE ? key[byte + 1] : 0);
		unsigned digit = pair >> (11 - bit % 8) & 31;

		checksum = add_to_checksum(checksum, digit);
		*text++ = alphabet[digit];
	}
	for (size_t i = 0; i < CHECKSUM_DIGITS; i++)
		checksum = add_to_checksum(checksum, 0);
	checksum ^= 1;
	for (size_t i = CHECKSUM_DIGITS; i-- > 0;)
		*text++ = alphabet[checksum >> (5 * i) & 31];
	*text = '\0';
}

/* Checks nothing: the caller encodes the key again, and compares. */
static void bech32_decode(const char *digits, uint8_t key[AGE_KEY_SIZE])
{
	unsigned bits = 0, count = 0;

	for (size_t i = 0; i < KEY_DIGITS; i++) {
		const char *digit = strchrnul(alphabet, tolower((unsigned char)digits[i]));

		bits = (bits & 0xff) << 5 | ((unsigned)(digit - alphabet) & 31);
		count += 5;
		if (count >= 8) {
			count -= 8;
			*key++ = (uint8_t)(bits >> count);
		}
	}
}

/* Fills in all that follows from the identity's `secret`. */
static bool complete(struct age_identity *identity, struct error *error)
{
	EVP_PKEY *pair = EVP_PKEY_new_raw_private_key(EVP_PKEY_X25519, NULL, identity->secret, AGE_KEY_SIZE);
	bool ok = pair && EVP_PKEY_get_raw_public_key(pair, identity->public, &(size_t){ AGE_KEY_SIZE }) == 1;
	uint8_t digest[DIGEST_SIZE];

	EVP_PKEY_free(pair);
	if (!ok) {
		ERR_clear_error();
		return fail(error, ERROR_FAILED, "OpenSSL is out of memory, or lacks X25519");
	}
	bech32_encode("age-secret-key-", identity->secret, identity->text);
	for (char *at = identity->text; *at; at++)
		*at = (char)toupper((unsigned char)*at);
	bech32_encode("age", identity->public, identity->recipient);
	if (!digest_of(identity->recipient, strlen(identity->recipient), digest, error))
		return false;
	digest_hex(digest, AGE_FINGERPRINT_LENGTH / 2, identity->fingerprint);
	return true;
}

bool age_identity_generate(struct age_identity *identity, struct error *error)
{
	if (RAND_priv_bytes(identity->secret, AGE_KEY_SIZE) != 1)
		return fail(error, ERROR_FAILED, "cannot make a key: OpenSSL has no random numbers");
	return complete(identity, error);
}

/* Says what a line is that does not start as an identity does. */
static const char *describe_stranger(const char *line)
{
	if (text_starts_with(line, "age1") || text_starts_with(line, "Public key:"))
		return "a public key, where the private one is needed, which starts with " SECRET_START;
	if (text_starts_with(line, AGE_SECRET_PREFIX "PQ-") || text_starts_with(line, "AGE-PLUGIN-"))
		return "a post-quantum or a plugin's identity, and only X25519 is supported " MAKE_A_KEY;
	if (text_starts_with(line, "age-encryption.org/") || strstr(line, "BEGIN AGE ENCRYPTED"))
		return "an identity that is itself encrypted (decrypt it with: age -d FILE)";
	if (text_starts_with(line, "-----BEGIN") || text_starts_with(line, "ssh-"))
		return "a key in PEM or SSH's format, not an age identity " MAKE_A_KEY;
	if (strstr(line, SECRET_START))
		return "quotes or other text in front of the identity";
	if (strcasestr(line, SECRET_START))
		return "an identity that is not in upper case";
	return "neither a comment nor an identity, which starts with " SECRET_START;
}

static bool parse_line(const char *line, size_t number, struct age_identity *identity, struct error *error)
{
	if (!text_starts_with(line, SECRET_START))
		return fail(error, ERROR_USAGE, "holds, on line %zu, %s", number, describe_stranger(line));
	if (strlen(line) != SECRET_LENGTH)
		return fail(error, ERROR_USAGE,
			    "holds, on line %zu, %zu characters where an identity has %zu: %s", number,
			    strlen(line), SECRET_LENGTH,
			    strlen(line) < SECRET_LENGTH ? "it was cut short"
							 : "each needs a line of its own");
	bech32_decode(line + strlen(SECRET_START), identity->secret);
	if (!complete(identity, error))
		return false;
	if (strcmp(identity->text, line) != 0)
		return fail(
			error, ERROR_USAGE,
			"holds, on line %zu, an identity with a wrong character: its checksum does not match",
			number);
	return true;
}

static bool add(struct age_identities *identities, const struct age_identity *identity, struct error *error)
{
	for (size_t i = 0; i < identities->count; i++)
		if (memcmp(identities->items[i].public, identity->public, AGE_KEY_SIZE) == 0)
			return true;
	if (identities->count == AGE_MOST_IDENTITIES)
		return fail(error, ERROR_USAGE, "holds more than %d identities", AGE_MOST_IDENTITIES);
	identities->items[identities->count++] = *identity;
	return true;
}

/* Cuts the first line off `*text`, which becomes NULL after the last. A line ends in LF, CRLF or CR. */
static char *next_line(char **text)
{
	char *line = *text, *end = line + strcspn(line, "\r\n");

	*text = *end ? end + (text_starts_with(end, "\r\n") ? 2 : 1) : NULL;
	*end = '\0';
	return textfile_trim(line);
}

bool age_identities_parse(char *text, struct age_identities *identities, struct error *error)
{
	bool has_key_in_comment = false;

	/* The array never grows, since that would leave copies of the keys in freed memory. */
	identities->items = memory_new(AGE_MOST_IDENTITIES, sizeof(*identities->items));
	for (size_t number = 1; text; number++) {
		/* Files that were joined with cat may each have brought a byte order mark. */
		const char *line = textfile_start(next_line(&text));
		struct age_identity identity;

		if (line[0] == '#' || line[0] == '\0') {
			has_key_in_comment |= strstr(line, SECRET_START) != NULL;
			continue;
		}

		bool ok = parse_line(line, number, &identity, error) && add(identities, &identity, error);

		explicit_bzero(&identity, sizeof(identity));
		if (!ok)
			return false;
	}
	if (identities->count > 0)
		return true;
	if (has_key_in_comment)
		return fail(
			error, ERROR_USAGE,
			"holds an identity only within a comment: it may have lost its line breaks (the line "
			"that starts with " SECRET_START " is enough)");
	return fail(error, ERROR_USAGE, "holds no identity " MAKE_A_KEY);
}

void age_identities_free(struct age_identities *identities)
{
	if (identities->items)
		explicit_bzero(identities->items, AGE_MOST_IDENTITIES * sizeof(*identities->items));
	free(identities->items);
	*identities = (struct age_identities){ 0 };
}
