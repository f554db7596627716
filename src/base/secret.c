#include "cachepipe/base/secret.h"

#include <ctype.h>
#include <pthread.h>
#include <string.h>

#define LONGEST_NAME 256

/* The lists of words have a space on each side of each word. */

/* These make a secret wherever they stand in a name, even at the end of a longer word, as in PGPASSWORD. */
static const char *const strong_words[] = { "token", "secret", "password", "passwd", "passphrase", "apikey" };

/* These make a secret as the last word. */
static const char last_words[] = " auth authorization cookie cred credential credentials creds dsn jwt "
				 "pass pat sas sig signature webhook ";

/* These do so only after another word. */
static const char qualified_words[] = " key keys pw pwd ";

/* After one of these, a key is no secret. */
static const char public_keys[] =
	" cache cachepipe gpg group matched plan primary project pub public publishable "
	"restore step ";

/* As the last word, these say that the value only describes a secret. */
static const char describing_words[] =
	" arn audience cmd command dir directory email endpoint env expiration "
	"expires expiry file filename helper host id issuer location method "
	"name names path prefix project provider region scope scopes server "
	"source type uri url user username var variable version ";

/* As the last word, these say only how the value is spelled. Digits are no part of a word. */
static const char encodings[] = " b base config hex ident json pem ";

static bool is_among(const char *word, const char *list)
{
	size_t length = strlen(word);

	for (const char *at = list; length > 0 && (at = strstr(at, word)); at++)
		if (at[-1] == ' ' && at[length] == ' ')
			return true;
	return false;
}

static bool is_strong(const char *word)
{
	for (size_t i = 0; i < COUNT_OF(strong_words); i++) {
		const char *found = strstr(word, strong_words[i]);
		const char *rest = found ? found + strlen(strong_words[i]) : NULL;

		if (rest && (*rest == '\0' || strcmp(rest, "s") == 0 || strcmp(rest, "key") == 0))
			return true;
	}
	return false;
}

/* Cuts a name into words in lower case, at whatever is no letter and where camel case starts a new one. */
static size_t split_words(const char *name, size_t length, char *text, const char **words)
{
	size_t count = 0;

	for (size_t i = 0; i < length; i++) {
		unsigned char letter = (unsigned char)name[i],
			      before = i > 0 ? (unsigned char)name[i - 1] : '_';
		bool starts_word =
			isalpha(letter) && (!isalpha(before) || (islower(before) && isupper(letter)));

		if (starts_word) {
			*text++ = '\0';
			words[count++] = text;
		}
		if (isalpha(letter))
			*text++ = (char)tolower(letter);
	}
	*text = '\0';
	return count;
}

bool secret_is_name(const char *name, size_t length)
{
	char text[2 * LONGEST_NAME + 1];
	const char *words[LONGEST_NAME];
	size_t count = length <= LONGEST_NAME ? split_words(name, length, text, words) : 0;

	while (count > 1 && is_among(words[count - 1], encodings))
		count--;
	if (count == 0)
		return false;

	const char *last = words[count - 1], *before = count > 1 ? words[count - 2] : "";

	if (is_among(last, describing_words))
		return (strcmp(before, "secret") == 0 && strcmp(last, "id") == 0) ||
		       (strcmp(before, "webhook") == 0 && strcmp(last, "url") == 0);
	for (size_t i = 0; i < count; i++)
		if (is_strong(words[i]))
			return true;
	if (is_among(last, qualified_words))
		return count > 1 && !is_among(before, public_keys);
	return is_among(last, last_words);
}

static struct {
	pthread_mutex_t lock;
	struct strings origins, values;
} remembered = { .lock = PTHREAD_MUTEX_INITIALIZER };

void secret_remember(const char *origin, const char *value)
{
	pthread_mutex_lock(&remembered.lock);
	if (value && !strings_have(&remembered.values, value)) {
		strings_add(&remembered.origins, origin);
		strings_add(&remembered.values, value);
	}
	pthread_mutex_unlock(&remembered.lock);
}

void secret_recall(struct strings *origins, struct strings *values)
{
	pthread_mutex_lock(&remembered.lock);
	strings_add_all(origins, &remembered.origins);
	strings_add_all(values, &remembered.values);
	pthread_mutex_unlock(&remembered.lock);
}
