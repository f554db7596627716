#include "cachepipe/http/libcurl.h"

#ifdef CACHEPIPE_STATIC

#define BIND(name) .name = curl_##name,

struct libcurl libcurl = { LIBCURL_FUNCTIONS(BIND) };

bool libcurl_load(struct error *error)
{
	(void)error;
	return true;
}

#else

#include <dlfcn.h>
#include <pthread.h>

#define SONAME "libcurl.so.4"

struct libcurl libcurl;

static pthread_once_t once = PTHREAD_ONCE_INIT;
static struct error failure;

#define FIND(name) &&(libcurl.name = dlsym(library, "curl_" #name))

static void load(void)
{
	void *library = dlopen(SONAME, RTLD_LAZY);

	if (!(library LIBCURL_FUNCTIONS(FIND)))
		error_set(&failure, ERROR_FAILED, "an HTTP or S3 store needs libcurl 7.76 or later: %s",
			  dlerror());
}

bool libcurl_load(struct error *error)
{
	pthread_once(&once, load);
	if (failure.kind != ERROR_NONE)
		*error = failure;
	return failure.kind == ERROR_NONE;
}

#endif
