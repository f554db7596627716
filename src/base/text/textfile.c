#include "cachepipe/base/text/textfile.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "cachepipe/base/io.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static bool read_rest(int fd, size_t limit, struct buffer *text)
{
	char chunk[4 * KIB];
	ssize_t size;

	do {
		size = io_read(fd, chunk, sizeof(chunk));
		if (size < 0)
			return false;
		if ((size_t)size > limit || !buffer_append(text, chunk, (size_t)size)) {
			errno = (size_t)size > limit ? EFBIG : ENOMEM;
			return false;
		}
		limit -= (size_t)size;
	} while (size == sizeof(chunk));
	return true;
}

bool textfile_read(const char *path, size_t limit, struct buffer *text)
{
	int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);

	/* Only the opening must not block: a shell's <(command) is a pipe worth waiting for. */
	bool ok = fd >= 0 && fcntl(fd, F_SETFL, 0) == 0 && read_rest(fd, limit, text);

	io_close(fd);
	return ok;
}

bool textfile_read_regular(const char *path, size_t limit, struct buffer *text)
{
	struct stat status;

	return stat(path, &status) == 0 && S_ISREG(status.st_mode) && textfile_read(path, limit, text);
}

char *textfile_start(char *text)
{
	return text_starts_with(text, BYTE_ORDER_MARK) ? text + strlen(BYTE_ORDER_MARK) : text;
}

char *textfile_trim(char *text)
{
	size_t length = strlen(text);

	while (length > 0 && isspace((unsigned char)text[length - 1]))
		length--;
	text[length] = '\0';
	while (isspace((unsigned char)*text))
		text++;
	return text;
}
