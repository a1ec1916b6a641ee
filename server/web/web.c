#include "web/web.h"

#include <libwebsockets.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "web/files.h"
#include "web/guard.h"
#include "web/socket.h"

enum { MAX_HEADER_BYTES = 300, BODY_PIECE_BYTES = 64 << 10 };

// Proxies close a websocket that has been quiet for a minute. A browser answers pings even for a sleeping
// page.
static const lws_retry_bo_t idle_policy = {.secs_since_valid_ping = 20, .secs_since_valid_hangup = 310};

struct gs_web {
  gs_web_options options;
  struct lws_context *context;
  struct lws_protocols protocols[2];
  int listener, alarm;  // a socket and a timerfd, which libwebsockets owns
  int64_t alarm_ns;     // as it is set
};

// What libwebsockets keeps for each connection.
typedef struct session {
  const char *unsent, *end;  // of a file
  gs_socket *socket;
} session;

static bool host_is_allowed(const gs_web *web, struct lws *connection, char host[MAX_HEADER_BYTES]) {
  if (lws_hdr_copy(connection, host, MAX_HEADER_BYTES, WSI_TOKEN_HOST) <= 0) return false;
  return gs_host_is_allowed(host, web->options.hosts, web->options.host_count);
}

static bool header_is(struct lws *connection, enum lws_token_indexes header,
                      int (*compare)(const char *, const char *), const char *wanted) {
  char value[MAX_HEADER_BYTES];
  return lws_hdr_copy(connection, value, sizeof value, header) > 0 && !compare(value, wanted);
}

// The protocol's name that comes with the callback may have been freed (CVE-2025-11677), so it is not read.
static unsigned judge_upgrade(const gs_web *web, struct lws *connection) {
  char host[MAX_HEADER_BYTES], origin[MAX_HEADER_BYTES] = "";
  if (!host_is_allowed(web, connection, host) ||
      !header_is(connection, WSI_TOKEN_UPGRADE, strcasecmp, "websocket") ||
      lws_hdr_copy(connection, origin, sizeof origin, WSI_TOKEN_ORIGIN) < 0 ||
      !gs_origin_is_allowed(origin, host))
    return HTTP_STATUS_FORBIDDEN;
  return header_is(connection, WSI_TOKEN_GET_URI, strcmp, "/ws") ? HTTP_STATUS_OK : HTTP_STATUS_NOT_FOUND;
}

// Each of the functions below gives 0 to go on, or -1 to close the connection.
static int refuse(struct lws *connection, unsigned status, const char *why) {
  lws_return_http_status(connection, status, why);
  return -1;
}

static int send_headers(struct lws *connection, const gs_web_file *file, const char *host) {
  char policy[256 + 2 * MAX_HEADER_BYTES];
  snprintf(policy, sizeof policy,
           "default-src 'self'; connect-src 'self' ws://%s wss://%s; img-src 'self' data: blob:; "
           "object-src 'none'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
           host, host);
  const char *const headers[][2] = {
      {"content-security-policy:", policy},
      {"x-content-type-options:", "nosniff"},
      {"x-frame-options:", "DENY"},
      {"referrer-policy:", "no-referrer"},
      {"cross-origin-opener-policy:", "same-origin"},
      {"cross-origin-resource-policy:", "same-origin"},
      {"cache-control:", "no-cache"},
  };
  uint8_t buffer[LWS_PRE + 2048], *start = buffer + LWS_PRE, *at = start, *end = buffer + sizeof buffer;
  int failed = lws_add_http_common_headers(connection, HTTP_STATUS_OK, gs_web_file_type(file),
                                           (lws_filepos_t)(file->end - file->bytes), &at, end);
  for (size_t i = 0; i < GS_COUNT(headers) && !failed; i++)
    failed =
        lws_add_http_header_by_name(connection, (const uint8_t *)headers[i][0],
                                    (const uint8_t *)headers[i][1], (int)strlen(headers[i][1]), &at, end);
  return failed || lws_finalize_write_http_header(connection, start, &at, end) ? -1 : 0;
}

static int start_file(const gs_web *web, struct lws *connection, session *s, const char *path) {
  char host[MAX_HEADER_BYTES];
  if (!host_is_allowed(web, connection, host))
    return refuse(connection, HTTP_STATUS_FORBIDDEN, "To use this host name, give it to --allow-host.");
  bool head = lws_hdr_total_length(connection, WSI_TOKEN_HEAD_URI) > 0;
  if (!head && !lws_hdr_total_length(connection, WSI_TOKEN_GET_URI))
    return refuse(connection, HTTP_STATUS_METHOD_NOT_ALLOWED, NULL);
  const gs_web_file *file = gs_web_file_find(path);
  if (!file) return refuse(connection, HTTP_STATUS_NOT_FOUND, NULL);
  if (send_headers(connection, file, host)) return -1;
  if (head || file->bytes == file->end) return -lws_http_transaction_completed(connection);
  s->unsent = file->bytes;
  s->end = file->end;
  lws_callback_on_writable(connection);
  return 0;
}

static int continue_file(struct lws *connection, session *s) {
  if (!s || s->unsent == s->end) return 0;
  uint8_t buffer[LWS_PRE + BODY_PIECE_BYTES];
  size_t size = GS_MIN((size_t)(s->end - s->unsent), BODY_PIECE_BYTES);
  memcpy(buffer + LWS_PRE, s->unsent, size);
  bool last = (s->unsent += size) == s->end;
  if (lws_write(connection, buffer + LWS_PRE, size, last ? LWS_WRITE_HTTP_FINAL : LWS_WRITE_HTTP) < 0)
    return -1;
  if (last) return -lws_http_transaction_completed(connection);
  lws_callback_on_writable(connection);
  return 0;
}

static int on_readable(const gs_web *web, struct lws *file) {
  if (lws_get_socket_fd(file) == web->alarm)
    return (void)!read(web->alarm, &(uint64_t){0}, sizeof(uint64_t)), 0;
  int accepted = accept4(web->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
  if (accepted >= 0) lws_adopt_socket_vhost(lws_get_vhost(file), accepted);  // which closes it if it fails
  return 0;
}

static int on_event(struct lws *connection, enum lws_callback_reasons reason, void *user, void *in,
                    size_t size) {
  const gs_web *web = lws_context_user(lws_get_context(connection));
  session *s = user;
  switch (reason) {
  case LWS_CALLBACK_HTTP: return start_file(web, connection, s, in);
  case LWS_CALLBACK_HTTP_WRITEABLE: return continue_file(connection, s);
  case LWS_CALLBACK_HTTP_CONFIRM_UPGRADE: {
    unsigned status = judge_upgrade(web, connection);
    return status == HTTP_STATUS_OK ? 0 : refuse(connection, status, NULL);
  }
  case LWS_CALLBACK_ESTABLISHED: return (s->socket = gs_socket_create(connection, &web->options)) ? 0 : -1;
  case LWS_CALLBACK_RECEIVE: return gs_socket_receive(s->socket, in, size) ? 0 : -1;
  case LWS_CALLBACK_SERVER_WRITEABLE: return gs_socket_write(s->socket) ? 0 : -1;
  case LWS_CALLBACK_RAW_RX_FILE: return on_readable(web, connection);
  case LWS_CALLBACK_CLOSED:  // also for a connection that was never established
    if (s) gs_socket_destroy(s->socket), s->socket = NULL;
    return 0;
  default: return 0;
  }
}

static bool poll_file(const gs_web *web, struct lws_vhost *vhost, int file) {
  return file >= 0 &&
         lws_adopt_descriptor_vhost(vhost, LWS_ADOPT_RAW_FILE_DESC, (lws_sock_file_fd_type){.filefd = file},
                                    web->protocols[0].name, NULL);
}

// A timer of libwebsockets' own would do, but it spins on a core through the last millisecond of each wait.
static bool add_alarm(gs_web *web, struct lws_vhost *vhost) {
  return poll_file(web, vhost, web->alarm = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC));
}

// The socket is our own, since libwebsockets is often built without IPv6.
static gs_status add_listener(gs_web *web, struct lws_vhost *vhost, gs_address *address, gs_error *err) {
  GS_TRY(gs_address_bind(address, &web->listener, err));
  struct sockaddr_in6 bound = {0};  // an IPv4 address has its port in the same place
  setsockopt(web->listener, IPPROTO_TCP, TCP_NODELAY, &(int){1},
             sizeof(int));  // its connections inherit that
  if (!poll_file(web, vhost, web->listener) || listen(web->listener, SOMAXCONN) ||
      getsockname(web->listener, (struct sockaddr *)&bound, &(socklen_t){sizeof bound}))
    return gs_fail(err, GS_UNAVAILABLE, "cannot listen on %s", gs_address_format(address).text);
  address->port = ntohs(bound.sin6_port);
  return GS_OK;
}

gs_status gs_web_create(gs_address *address, const gs_web_options *options, gs_web **out_web, gs_error *err) {
  gs_web *web = malloc(sizeof *web);
  if (!web) return gs_out_of_memory(err);
  *web = (gs_web){.options = *options,
                  .protocols = {{.name = "graphstep",
                                 .callback = on_event,
                                 .per_session_data_size = sizeof(session),
                                 .tx_packet_size = GS_CHUNK_BYTES}}};
  struct lws_context_creation_info info = {
      .port = CONTEXT_PORT_NO_LISTEN_SERVER,
      .protocols = web->protocols,
      .max_http_header_data = 16384,  // other local servers' cookies come too
      .retry_and_idle_policy = &idle_policy,
      .gid = -1,
      .uid = -1,
      .user = web};
  if (options->certificate) {
    // Not REDIRECT_HTTP_TO_HTTPS, which would let a websocket in without TLS.
    info.options |= LWS_SERVER_OPTION_DO_SSL_GLOBAL_INIT;
    info.ssl_cert_filepath = options->certificate->chain_path;
    info.ssl_private_key_filepath = options->certificate->key_path;
    info.alpn = "http/1.1";  // the handlers above do not speak HTTP/2
  }
  lws_set_log_level(0, NULL);
  web->context = lws_create_context(&info);
  struct lws_vhost *vhost = web->context ? lws_get_vhost_by_name(web->context, "default") : NULL;
  gs_status status = vhost && add_alarm(web, vhost)
                         ? add_listener(web, vhost, address, err)
                         : gs_fail(err, GS_UNAVAILABLE, "cannot start the web server");
  if (status == GS_OK) return *out_web = web, GS_OK;
  gs_web_destroy(web);
  return status;
}

void gs_web_destroy(gs_web *web) {
  if (web && web->context) lws_context_destroy(web->context);
  free(web);
}

void gs_web_serve(gs_web *web, int64_t until_ns) {
  if (until_ns != web->alarm_ns)
    timerfd_settime(web->alarm, TFD_TIMER_ABSTIME, &(struct itimerspec){.it_value = gs_timespec(until_ns)},
                    NULL);
  web->alarm_ns = until_ns;
  lws_service(web->context, 0);
}

void gs_web_wake(gs_web *web) { lws_cancel_service(web->context); }
