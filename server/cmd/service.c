#include "cmd/service.h"

#include <ctype.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <unistd.h>

#include "base/terminal.h"
#include "base/text.h"
#include "cmd/state_folder.h"
#include "rpc/json.h"

#define DEFAULT_WEB "127.0.0.1:7411"

const gs_flag gs_service_flags[] = {
    {"listen", "HOST:PORT", "for targets and clients (default: " GS_DEFAULT_SERVER "; port 0 picks one)"},
    {"web", "HOST:PORT", "for browsers (default: " DEFAULT_WEB ")"},
    {"state", "DIR", "where the server keeps its state (default: ~/.local/state/graphstep)"},
    {"disk-budget", "SIZE", "how large that may grow before the oldest is forgotten (default: 1G)"},
    {"allow-host", "NAME", "a host name by which browsers may reach it; may be repeated"},
    {0},
};

static void *serve(void *context) {
  gs_service *service = context;
  for (int64_t tick_ns = 0; !service->stopping; gs_web_serve(service->web, tick_ns)) {
    int64_t now_ns = gs_monotonic_ns();
    if (now_ns >= tick_ns) {
      gs_hub_tick(service->front.hub, now_ns);
      tick_ns = now_ns + GS_HUB_TICK_NS;
    }
    gs_rpc_server_dispatch(service->grpc);
    if (gs_hub_dispatch(service->front.hub)) gs_web_wake(service->web);
  }
  return NULL;
}

static void wake(void *web) { gs_web_wake(web); }

static bool is_loopback(const gs_address *address) {
  return !strncmp(address->host, "127.", 4) || !strcmp(address->host, "::1");
}

// An address that means every interface cannot be dialled.
static void make_dialable(gs_address *address) {
  if (!is_loopback(address))
    gs_warn("%s is open to the network, and nothing on it is encrypted", gs_address_format(address).text);
  if (!strcmp(address->host, "0.0.0.0") || !strcmp(address->host, "::"))
    snprintf(address->host, sizeof address->host, "%s", *address->host == ':' ? "::1" : "127.0.0.1");
}

static void announce(gs_service *service, const gs_invocation *call) {
  gs_address_text grpc = gs_address_format(&service->grpc_address),
                  web = gs_address_format(&service->web_address),
                  jobs = gs_address_format(&service->mindspore_address);
  gs_append(service->url, sizeof service->url, "http://%s/#token=", web.text);
  for (const char *c = service->token.text; *c; c++)
    gs_append(service->url, sizeof service->url, isalnum(*c) || strchr("-._~", *c) ? "%c" : "%%%02X", *c);
  if (call->json) {
    gs_emit("serve", "s:s s:s s:s s:s* s:o*", "grpc", grpc.text, "web", web.text, "url", service->url,
            "mindspore", service->mindspore ? jobs.text : NULL, "state",
            *service->state.text ? gs_json_text(service->state.text) : NULL);
    return;
  }
  gs_put(GS_PLAIN, "Targets and clients:  ");
  gs_line(GS_BOLD, "%s", grpc.text);
  if (service->mindspore) gs_put(GS_PLAIN, "MindSpore jobs:       "), gs_line(GS_BOLD, "%s", jobs.text);
  gs_put(GS_PLAIN, "Browser:              ");
  gs_line(GS_NAME, "%s", service->url);
  if (*service->state.text) gs_line(GS_PLAIN, "State:                %s", service->state.text);
}

static gs_status read_address(gs_invocation *call, const char *flag, const char *otherwise,
                              gs_address *out_address, gs_error *err) {
  gs_error why;
  if (gs_address_parse(gs_flag_text(call, flag, otherwise), out_address, &why) == GS_OK) return GS_OK;
  return gs_usage(call, err, "--%s: %s", flag, why.message);
}

static gs_status listen_for_jobs(gs_service *service, gs_error *err) {
  gs_address *address = &service->mindspore_address;
  GS_TRY(gs_ms_listener_create(
      address, (gs_ms_server){gs_address_format(&service->grpc_address).text, service->token.text},
      &service->mindspore, err));
  if (!is_loopback(address))
    gs_warn("whoever can reach %s can appear as a MindSpore job, since that protocol has no token",
            gs_address_format(address).text);
  return GS_OK;
}

gs_status gs_service_start(gs_service *service, gs_invocation *call, gs_error *err) {
  gs_strings hosts;
  GS_TRY(gs_flag_list(call, "allow-host", &hosts, err));
  GS_TRY(read_address(call, "listen", GS_DEFAULT_SERVER, &service->grpc_address, err));
  GS_TRY(read_address(call, "web", DEFAULT_WEB, &service->web_address, err));
  bool takes_jobs = gs_flag_given(call, "mindspore");
  if (takes_jobs) GS_TRY(read_address(call, "mindspore", "", &service->mindspore_address, err));
  GS_TRY(gs_token_establish(gs_flag_text(call, "state", NULL), &service->token, err));
  GS_TRY(gs_address_prepare_to_listen(&service->grpc_address, err));
  GS_TRY(gs_hub_create(&service->front.hub, err));
  service->front.token = &service->token;
  gs_web_options web = {service->front.hub, &service->token, hosts.items, hosts.count};
  GS_TRY(gs_web_create(&service->web_address, &web, &service->web, err));
  gs_rpc_server_options grpc = {gs_grpc_accept, &service->front, wake, service->web};
  // Where the port is known, a client that can connect must already be able to find the token.
  if (service->grpc_address.port) gs_token_advertise(&service->token, service->grpc_address.port, err);
  GS_TRY(gs_rpc_server_create(&service->grpc_address, &grpc, &service->grpc, err));
  if (gs_token_advertise(&service->token, service->grpc_address.port, err) != GS_OK)
    gs_warn("clients will need $GRAPHSTEP_TOKEN: %s", err->message);
  gs_keeping keeping = {.keeps_rules = !service->has_own_rules, .wake = wake, .wake_context = service->web};
  GS_TRY(gs_state_folder_open(call, service->front.hub, keeping, &service->state, err));
  make_dialable(&service->grpc_address);
  make_dialable(&service->web_address);
  gs_hub_set_address(service->front.hub, gs_address_format(&service->grpc_address).text);
  if (!(service->running = !pthread_create(&service->thread, NULL, serve, service)))
    return gs_fail(err, GS_RESOURCE_EXHAUSTED, "cannot start a thread");
  if (takes_jobs) GS_TRY(listen_for_jobs(service, err));
  announce(service, call);
  return GS_OK;
}

// In a session of its own, so that Ctrl+C here does not close the browser.
void gs_service_open_browser(gs_service *service) {
  char *chosen = getenv("BROWSER"),
       *arguments[] = {chosen && *chosen ? chosen : "xdg-open", service->url, NULL};
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSID);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
    posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);
  pid_t child;
  if (posix_spawnp(&child, arguments[0], &actions, &attributes, arguments, environ))
    gs_note(GS_FAINT, "note", "cannot start %s; open the address above in a browser", arguments[0]);
  posix_spawn_file_actions_destroy(&actions);
  posix_spawnattr_destroy(&attributes);
}

void gs_service_stop(gs_service *service) {
  gs_ms_listener_destroy(service->mindspore);
  if (service->running) {
    service->stopping = true;
    gs_web_wake(service->web);
    pthread_join(service->thread, NULL);
  }
  if (service->grpc && *service->token.path) gs_token_withdraw(service->grpc_address.port);
  gs_rpc_server_destroy(service->grpc);
  gs_hub_hush(service->front.hub);
  gs_web_destroy(service->web);
  gs_hub_destroy(service->front.hub);
}
