#include "cmd/service/service.h"

#include <ctype.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/terminal.h"
#include "base/text.h"
#include "cmd/service/browser.h"
#include "cmd/service/certificate.h"
#include "cmd/service/state_folder.h"
#include "report/json.h"

#define DEFAULT_WEB "127.0.0.1:7411"

const gs_flag gs_service_flags[] = {
    {"listen", "HOST:PORT", "for targets and clients (default: " GS_DEFAULT_SERVER "; port 0 picks one)"},
    {"web", "HOST:PORT", "for browsers (default: " DEFAULT_WEB ")"},
    {"state", "DIR", "where the server keeps its state (default: ~/.local/state/graphstep)"},
    {"disk-budget", "SIZE", "how large that may grow before the oldest is forgotten (default: 1G)"},
    {"allow-host", "NAME", "a host name by which browsers may reach it; may be repeated"},
    {"tls-cert", "FILE", "use TLS on both addresses, with this certificate and its chain (PEM)"},
    {"tls-key", "FILE", "the certificate's private key (PEM)"},
    {"insecure", NULL, "allow listening beyond loopback without TLS"},
    {0},
};

static void *serve(void *context) {
  gs_service *service = context;
  for (int64_t tick_ns = 0; !service->stopping; gs_web_serve(service->web, tick_ns)) {
    int64_t now_ns = gs_monotonic_ns();
    if (now_ns >= tick_ns) {
      gs_hub_tick(service->hub, now_ns);
      tick_ns = now_ns + GS_HUB_TICK_NS;
    }
    gs_rpc_server_dispatch(service->grpc);
    if (gs_hub_dispatch(service->hub)) gs_web_wake(service->web);
  }
  return NULL;
}

static void wake(void *web) { gs_web_wake(web); }

static const gs_certificate *certificate_of(const gs_service *service) {
  return service->certificate.chain ? &service->certificate : NULL;
}

// What others are to dial. An address that means every interface cannot be, and TLS goes by the host's name.
static gs_address_text dialable(const gs_service *service, const gs_listening *listening) {
  gs_address address = listening->bound;
  const char *host = certificate_of(service) ? listening->given.host : listening->bound.host;
  if (!strcmp(address.host, "0.0.0.0") || !strcmp(address.host, "::"))
    host = service->certified_name ? service->certified_name : *address.host == ':' ? "::1" : "127.0.0.1";
  snprintf(address.host, sizeof address.host, "%s", host);
  return gs_address_format(&address);
}

static gs_address_text server_address(const gs_service *service) {
  gs_address_text result = {""};
  gs_append(result.text, sizeof result.text, "%s%s", certificate_of(service) ? GS_TLS_SCHEME : "",
            dialable(service, &service->for_clients).text);
  return result;
}

// Text that goes anywhere but to a terminal is a log. JSON is for a program, which needs the token; so a file
// that gets it is closed to others first.
static bool may_print_token(bool json) {
  struct stat about;
  if (isatty(STDOUT_FILENO)) return true;
  if (fstat(STDOUT_FILENO, &about)) return false;
  if (!S_ISREG(about.st_mode)) return json;
  if (json && about.st_uid == geteuid()) fchmod(STDOUT_FILENO, about.st_mode & S_IRWXU);
  return !fstat(STDOUT_FILENO, &about) && about.st_uid == geteuid() && !(about.st_mode & (S_IRWXG | S_IRWXO));
}

static void announce(gs_service *service, gs_invocation *call) {
  gs_address_text grpc = server_address(service), web = dialable(service, &service->for_browsers),
                  jobs = gs_address_format(&service->for_jobs.bound);
  gs_append(service->url, sizeof service->url, "%s://%s/", certificate_of(service) ? "https" : "http",
            web.text);
  bool has_token = may_print_token(call->json);
  const char *url = has_token ? service->url : gs_arena_string(&call->arena, service->url);
  gs_append(service->url, sizeof service->url, "#token=");
  for (const char *c = service->token.text; *c; c++)
    gs_append(service->url, sizeof service->url, isalnum(*c) || strchr("-._~", *c) ? "%c" : "%%%02X", *c);
  if (call->json) {
    gs_emit("serve", "s:s s:s s:s* s:s* s:o*", "grpc", grpc.text, "web", web.text, "url", url, "mindspore",
            service->mindspore ? jobs.text : NULL, "state",
            *service->state.text ? gs_json_text(service->state.text) : NULL);
    return;
  }
  gs_put(GS_PLAIN, "Targets and clients:  ");
  gs_line(GS_BOLD, "%s", grpc.text);
  if (service->mindspore) gs_put(GS_PLAIN, "MindSpore jobs:       "), gs_line(GS_BOLD, "%s", jobs.text);
  gs_put(GS_PLAIN, "Browser:              ");
  gs_line(GS_NAME, "%s", url ? url : web.text);
  if (!has_token)
    gs_line(GS_PLAIN, "Token:                in %s (it is not written to logs)",
            *service->token.path ? service->token.path : "$GRAPHSTEP_TOKEN");
  if (*service->state.text) gs_line(GS_PLAIN, "State:                %s", service->state.text);
}

static gs_status read_certificate(gs_service *service, gs_invocation *call, gs_error *err) {
  const char *chain = gs_flag_text(call, "tls-cert", NULL), *key = gs_flag_text(call, "tls-key", NULL);
  if (!chain != !key) return gs_usage(call, err, "TLS needs both --tls-cert and --tls-key");
  return chain ? gs_certificate_load(chain, key, &call->arena, &service->certificate,
                                     &service->certified_name, err)
               : GS_OK;
}

// `danger` is what listening beyond loopback would mean, or NULL if it is safe.
static gs_status read_address(gs_invocation *call, const char *flag, const char *otherwise,
                              const char *danger, gs_listening *out, gs_error *err) {
  gs_error why;
  if (gs_address_parse(gs_flag_text(call, flag, otherwise), &out->given, &why) != GS_OK)
    return gs_usage(call, err, "--%s: %s", flag, why.message);
  out->bound = out->given;
  GS_TRY(gs_address_prepare_to_listen(&out->bound, err));
  if (!danger || gs_address_is_loopback(&out->bound)) return GS_OK;
  gs_error_set(&why, "--%s %s is open to the network, %s", flag, gs_address_format(&out->given).text, danger);
  if (!gs_flag_given(call, "insecure"))
    return gs_usage(call, err, "%s; add --insecure to allow that", why.message);
  gs_warn("%s", why.message);
  return GS_OK;
}

static gs_status read_addresses(gs_service *service, gs_invocation *call, gs_error *err) {
  const char *danger =
      certificate_of(service) ? NULL : "and without --tls-cert and --tls-key nothing on it is encrypted";
  GS_TRY(read_address(call, "listen", GS_DEFAULT_SERVER, danger, &service->for_clients, err));
  GS_TRY(read_address(call, "web", DEFAULT_WEB, danger, &service->for_browsers, err));
  if (!gs_flag_given(call, "mindspore")) return GS_OK;
  return read_address(call, "mindspore", "", "and MindSpore's protocol has neither TLS nor a token",
                      &service->for_jobs, err);
}

static gs_status listen_for_browsers(gs_service *service, gs_invocation *call, gs_error *err) {
  gs_strings given;
  GS_TRY(gs_flag_list(call, "allow-host", &given, err));
  const char **hosts = GS_ARENA_NEW(&call->arena, const char *, given.count + 2);
  if (!hosts) return gs_out_of_memory(err);
  gs_web_options options = {service->hub, hosts, 0, certificate_of(service)};
  GS_EACH (host, given) hosts[options.host_count++] = *host;
  hosts[options.host_count++] = service->for_browsers.given.host;
  if (service->certified_name) hosts[options.host_count++] = service->certified_name;
  return gs_web_create(&service->for_browsers.bound, &options, &service->web, err);
}

// This process need not trust its own certificate, nor be able to reach itself by a name in it. So under TLS
// its own targets get a port on loopback.
static gs_status listen_for_clients(gs_service *service, gs_error *err) {
  gs_address *address = &service->for_clients.bound, side_door = {"127.0.0.1", 0};
  gs_rpc_server_options options = {gs_grpc_accept,
                                   service->hub,
                                   wake,
                                   service->web,
                                   certificate_of(service),
                                   certificate_of(service) && service->has_own_targets ? &side_door : NULL};
  // Where the port is known, a client that can connect must already be able to find the token.
  if (address->port) gs_token_advertise(&service->token, address->port, err);
  GS_TRY(gs_rpc_server_create(address, &options, &service->grpc, err));
  if (gs_token_advertise(&service->token, address->port, err) != GS_OK)
    gs_warn("clients will need $GRAPHSTEP_TOKEN: %s", err->message);
  service->own_address = options.side_door ? gs_address_format(&side_door) : server_address(service);
  return GS_OK;
}

gs_status gs_service_start(gs_service *service, gs_invocation *call, gs_error *err) {
  bool takes_jobs = gs_flag_given(call, "mindspore");
  service->has_own_targets |= takes_jobs;
  GS_TRY(read_certificate(service, call, err));
  GS_TRY(read_addresses(service, call, err));
  GS_TRY(gs_token_establish(gs_flag_text(call, "state", NULL), &service->token, err));
  GS_TRY(gs_hub_create(&service->token, &service->hub, err));
  GS_TRY(listen_for_browsers(service, call, err));
  GS_TRY(listen_for_clients(service, err));
  gs_persistence_options persistence = {
      .persists_rules = !service->has_own_rules, .wake = wake, .wake_context = service->web};
  GS_TRY(gs_state_folder_open(call, service->hub, persistence, &service->state, err));
  gs_hub_introduce(service->hub, server_address(service).text, service->has_own_rules);
  if (!(service->running = !pthread_create(&service->thread, NULL, serve, service)))
    return gs_fail(err, GS_RESOURCE_EXHAUSTED, "cannot start a thread");
  if (takes_jobs)
    GS_TRY(gs_ms_listener_create(&service->for_jobs.bound,
                                 (gs_ms_server){service->own_address.text, service->token.text},
                                 &service->mindspore, err));
  announce(service, call);
  return GS_OK;
}

void gs_service_open_browser(gs_service *service) { gs_browser_open(service->url, &service->redirect); }

void gs_service_stop(gs_service *service) {
  gs_ms_listener_destroy(service->mindspore);
  if (service->running) {
    service->stopping = true;
    gs_web_wake(service->web);
    pthread_join(service->thread, NULL);
  }
  if (service->grpc && *service->token.path) gs_token_withdraw(service->for_clients.bound.port);
  if (*service->redirect.text) unlink(service->redirect.text);
  gs_rpc_server_destroy(service->grpc);
  gs_hub_clear_wake_callback(service->hub);
  gs_web_destroy(service->web);
  gs_hub_destroy(service->hub);
}
