#include "cmd/prompt/binding.h"

#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/terminal.h"
#include "cmd/client/remote.h"
#include "cmd/client/report.h"
#include "cmd/commands/commands.h"

enum { POLL_US = 50000 };

typedef struct candidate {
  const char *id, *name;
  bool answers, is_others;
} candidate;

static gs_status look_up(gs_invocation *call, const char *name, candidate *out, gs_error *err) {
  gs_pb_target *target;
  call->target_name = NULL;
  GS_TRY(gs_ask(call, "GetTarget", &GS_PB(target_request, .target = (char *)name), &target, err));
  const char *given = call->target_name ? call->target_name : target->name;
  size_t length = strlen(target->owner);
  bool is_others = !strncmp(given, target->owner, length) && given[length] == ':';
  bool is_job = target->member && strcmp(is_others ? given + length + 1 : given, target->name) != 0;
  bool answers =
      target->state == GS_STATE(RUNNING) || target->state == GS_STATE(STOPPED) || gs_is_archive(target);
  *out = (candidate){is_job ? target->member->job : target->id, given, answers, is_others};
  return GS_OK;
}

// --target also narrows a watch to its target, so the id goes there only if the prompt was given that flag.
static void bind_to(gs_binding *b, const candidate *found) {
  b->state = found->answers ? GS_BOUND : GS_BOUND_TO_ENDED;
  setenv(GS_TARGET_VARIABLE, found->id, true);
  GS_EACH (flag, b->call->flags) {
    if (!strcmp(flag->name, "target")) flag->value = found->id;
  }
  if (isatty(STDIN_FILENO)) gs_line(GS_FAINT, "Commands go to %s; 'target NAME' picks another.", found->name);
}

// An id would let the server's own token change a teammate's target that only happens to have the name.
static gs_status try_to_bind(gs_binding *b, bool must_answer, gs_error *err) {
  candidate found;
  gs_status status = look_up(b->call, b->asked, &found, err);
  if (status == GS_FAILED_PRECONDITION && b->state == GS_UNBOUND) b->state = GS_AMBIGUOUS;
  GS_TRY(status);
  if ((found.answers || !must_answer) &&
      (!found.is_others || strchr(b->asked, ':') || !strcmp(b->asked, found.id)))
    bind_to(b, &found);
  return GS_OK;
}

void gs_binding_init(gs_binding *b, gs_invocation *call) {
  const char *asked = gs_arena_string(&call->arena, gs_target_flag(call));
  *b = (gs_binding){call, asked ? asked : "", GS_UNBOUND};
  call->is_quiet = true;
  try_to_bind(b, false, &(gs_error){0});
}

static bool goes_elsewhere(const gs_words *words) {
  for (int i = 1; i < words->count; i++)
    if (!strncmp(words->items[i], "--target", 8) || !strncmp(words->items[i], "--server", 8)) return true;
  return false;
}

static bool is_about_a_target(const gs_command *command) {
  for (size_t i = 0; command && command != &gs_command_delete && i < GS_COUNT(command->flags); i++)
    if (command->flags[i] == gs_target_flags) return true;
  return false;
}

gs_status gs_binding_prepare(gs_binding *b, const gs_command *command, const gs_words *words, gs_error *err) {
  if (!is_about_a_target(command) || goes_elsewhere(words)) return GS_OK;
  bool waits = command == &gs_command_continue || command == &gs_command_step || command == &gs_command_goto;
  int64_t deadline_ns = gs_monotonic_ns() + (waits ? GS_ATTACH_TIMEOUT_S * GS_NS_PER_S : 0);
  while (b->state == GS_UNBOUND || (waits && b->state == GS_BOUND_TO_ENDED)) {
    bool is_last = gs_monotonic_ns() >= deadline_ns;
    gs_status status = try_to_bind(b, !is_last, err);
    if (status != GS_OK && (status != GS_NOT_FOUND || is_last)) return status;
    if (is_last || b->state == GS_BOUND) break;
    if (usleep(POLL_US)) return gs_fail(err, GS_CANCELLED, "no target has attached");
  }
  if (b->state != GS_AMBIGUOUS) return GS_OK;
  return gs_fail(err, GS_FAILED_PRECONDITION,
                 "several targets were live; choose one with 'target NAME', or with --target");
}

gs_status gs_binding_move(gs_binding *b, const char *name, gs_error *err) {
  candidate found;
  GS_TRY(look_up(b->call, name, &found, err));
  if (found.is_others && !strchr(name, ':') && strcmp(name, found.id) != 0)
    return gs_fail(err, GS_FAILED_PRECONDITION, "that is another user's; to mean it, say 'target %s'",
                   found.name);
  bind_to(b, &found);
  b->state = GS_BOUND;
  return GS_OK;
}
