/* A store on a plain HTTP server: nginx, WebDAV, an artifact repository, or a signed URL. */
#pragma once

#include "store/driver.h"

extern const struct driver webdav_driver;
