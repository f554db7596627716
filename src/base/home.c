#include "cachepipe/base/home.h"

#include <pthread.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cachepipe/base/buffer.h"

static const char *recorded_home;

static void ask_user_database(void)
{
	static struct passwd record;
	static char text[16 * KIB];
	struct passwd *user;

	if (getpwuid_r(geteuid(), &record, text, sizeof(text), &user) == 0 && user && user->pw_dir[0])
		recorded_home = user->pw_dir;
}

const char *home_directory(void)
{
	static pthread_once_t asked = PTHREAD_ONCE_INIT;
	const char *home = getenv("HOME");

	if (home && *home)
		return home;
	pthread_once(&asked, ask_user_database);
	return recorded_home;
}

char *home_expand(const char *path, struct error *error)
{
	if (!text_starts_with(path, "~/"))
		return text_copy(path);

	const char *home = home_directory();

	if (!home) {
		error_set(error, ERROR_USAGE, "cannot find %s: there is no home directory (set HOME)", path);
		return NULL;
	}
	return text_printf("%s%s", home, path + 1);
}

static char *own_directory(const char *variable, const char *usual, struct error *error)
{
	const char *base = getenv(variable);

	return base && *base ? text_printf("%s/cachepipe", base) : home_expand(usual, error);
}

char *home_cache_directory(struct error *error)
{
	return own_directory("XDG_CACHE_HOME", "~/.cache/cachepipe", error);
}

char *home_state_directory(struct error *error)
{
	return own_directory("XDG_STATE_HOME", "~/.local/state/cachepipe", error);
}
