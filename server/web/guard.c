#include "web/guard.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

bool gs_host_is_allowed(const char *host, const char *const *names, size_t name_count) {
  bool bracketed = *host == '[';
  size_t length = strcspn(host += bracketed, bracketed ? "]" : ":");
  if (bracketed && !host[length]) return false;
  const char *port = host + length + bracketed;
  if (*port && (*port != ':' || port[1 + strspn(port + 1, "0123456789")])) return false;
  char name[256];
  if (snprintf(name, sizeof name, "%.*s", (int)length, host) >= (int)sizeof name) return false;
  struct in6_addr numeric;
  bool allowed =
      inet_pton(bracketed ? AF_INET6 : AF_INET, name, &numeric) == 1 || !strcasecmp(name, "localhost");
  for (size_t i = 0; i < name_count; i++) allowed |= !strcasecmp(name, names[i]);
  return allowed;
}

bool gs_origin_is_allowed(const char *origin, const char *host) {
  static const char *const schemes[] = {"http://", "https://"};
  for (size_t i = 0; i < sizeof schemes / sizeof *schemes; i++)
    if (!strncmp(origin, schemes[i], strlen(schemes[i])))
      return !strcasecmp(origin + strlen(schemes[i]), host);
  return !*origin;
}
