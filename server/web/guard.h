// Keeps other sites' pages out of the server. The headers are given as they came.
#ifndef GS_WEB_GUARD_H
#define GS_WEB_GUARD_H

#include <stdbool.h>
#include <stddef.h>

// True for localhost, a numeric address or one of `names`, on any port, since a tunnel changes the port.
// Any other name may be a stranger's that has been pointed at this machine.
bool gs_host_is_allowed(const char *host, const char *const *names, size_t name_count);

// True for the server's own page, and for "", since only a program that is no browser sends no Origin.
bool gs_origin_is_allowed(const char *origin, const char *host);

#endif
