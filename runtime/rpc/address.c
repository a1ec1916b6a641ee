#include "rpc/address.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"

gs_status gs_address_parse(const char *text, gs_address *out_address, gs_error *err) {
  const char *host = text, *colon = strrchr(text, ':');
  size_t length = colon ? (size_t)(colon - text) : 0;
  if (length >= 2 && host[0] == '[' && host[length - 1] == ']') host++, length -= 2;
  int64_t port;
  if (!colon || !gs_parse_integer(colon + 1, &port) || port < 0 || port > UINT16_MAX ||
      length >= sizeof out_address->host || strchr(text, '/'))
    return gs_fail(err, GS_INVALID_ARGUMENT, "'%s' is not HOST:PORT, such as " GS_DEFAULT_SERVER, text);
  *out_address = (gs_address){"127.0.0.1", (int)port};
  if (length) snprintf(out_address->host, sizeof out_address->host, "%.*s", (int)length, host);
  return GS_OK;
}

const char *gs_without_tls_scheme(const char *text) {
  return strncasecmp(text, GS_TLS_SCHEME, strlen(GS_TLS_SCHEME)) ? text : text + strlen(GS_TLS_SCHEME);
}

bool gs_address_is_loopback(const gs_address *address) {
  uint8_t bytes[sizeof(struct in_addr)];
  if (inet_pton(AF_INET, address->host, bytes) == 1) return bytes[0] == IN_LOOPBACKNET;
  return !strcmp(address->host, "::1") || !strcasecmp(address->host, "localhost");
}

// Gives 0 or an errno.
static int bind_to(const struct addrinfo *found, int *out_socket) {
  int fd = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  if (fd < 0) return errno;
  setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
  int problem = bind(fd, found->ai_addr, found->ai_addrlen) ? errno : 0;
  if (problem) close(fd);
  *out_socket = fd;
  return problem;
}

gs_status gs_address_bind(gs_address *address, int *out_socket, gs_error *err) {
  gs_address_text given = gs_address_format(address);
  struct addrinfo *all, hints = {.ai_socktype = SOCK_STREAM};
  int problem = getaddrinfo(address->host, strrchr(given.text, ':') + 1, &hints, &all);
  if (problem)
    return gs_fail(err, GS_UNAVAILABLE, "cannot listen on %s: %s", given.text, gai_strerror(problem));
  const struct addrinfo *chosen = all;
  while (chosen->ai_family != AF_INET && chosen->ai_next) chosen = chosen->ai_next;  // IPv4 if there is any
  getnameinfo(chosen->ai_addr, chosen->ai_addrlen, address->host, sizeof address->host, NULL, 0,
              NI_NUMERICHOST);
  problem = bind_to(chosen, out_socket);
  freeaddrinfo(all);
  if (!problem) return GS_OK;
  return gs_fail(err, GS_UNAVAILABLE, "cannot listen on %s: %s", given.text,
                 problem == EADDRINUSE ? "the port is already in use" : strerror(problem));
}

gs_status gs_address_prepare_to_listen(gs_address *address, gs_error *err) {
  int tried = -1;
  GS_TRY(gs_address_bind(address, &tried, err));
  close(tried);
  return GS_OK;
}

gs_address_text gs_address_format(const gs_address *address) {
  gs_address_text result;
  snprintf(result.text, sizeof result.text, strchr(address->host, ':') ? "[%s]:%d" : "%s:%d", address->host,
           address->port);
  return result;
}
