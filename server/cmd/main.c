// Finds the command, and turns its result into an exit status.
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/terminal.h"
#include "base/text.h"
#include "cmd/catalogue.h"
#include "cmd/help.h"
#include "cmd/launcher.h"
#include "report/json.h"

static gs_status show_version(bool json) {
  if (json)
    gs_emit("version", "s:s", "version", GS_VERSION);
  else
    gs_line(GS_PLAIN, "graphstep " GS_VERSION);
  return GS_OK;
}

static bool has_flag(char **arguments, const char *wanted) {
  for (; *arguments && strcmp(*arguments, "--") != 0; arguments++)
    if (!strcmp(*arguments, wanted)) return true;
  return false;
}

static gs_status refuse_name(gs_invocation *call, const gs_naming *naming, gs_error *err) {
  char subcommands[256] = "";
  gs_nearest nearest = {.wanted = naming->word};
  for (const gs_command *const *each = gs_commands; *each; each++) {
    gs_nearest_offer(&nearest, (*each)->name);
    if (gs_command_is_in_group(*each, naming->word))
      gs_append_item(subcommands, sizeof subcommands, (*each)->name + strlen(naming->word) + 1);
  }
  return naming->is_group
             ? gs_usage(call, err, "'%s' is followed by one of: %s", naming->word, subcommands)
             : gs_usage(call, err, "there is no command '%s'%s", naming->word, gs_nearest_hint(&nearest));
}

static gs_status dispatch(gs_invocation *call, int count, char **arguments, gs_error *err) {
  gs_naming naming = gs_take_command(&count, arguments);
  if ((call->command = naming.command)) GS_TRY(gs_launcher_take_script(call, &count, arguments, err));
  bool help = naming.help || has_flag(arguments, "--help") || has_flag(arguments, "-h");
  if (has_flag(arguments, "--version")) return show_version(has_flag(arguments, "--json"));
  if (naming.command && help) return gs_show_help(naming.command), GS_OK;
  if (naming.command) {
    GS_TRY(gs_invocation_parse(call, count, arguments, err));
    return call->command->run(call, err);
  }
  if (naming.word && !(naming.is_group && help)) return refuse_name(call, &naming, err);
  if (!help) call->exit_status = GS_EXIT_USAGE;
  gs_show_overview(naming.word);
  return GS_OK;
}

// A reader that has had enough, such as `head`, is no failure.
static bool lost_output(void) {
  struct pollfd out = {.fd = STDOUT_FILENO};
  return (fflush(stdout) || ferror(stdout)) && !(poll(&out, 1, 0) && out.revents & POLLERR);
}

// A mapped file was cut short while a kernel was reading it.
static void on_bus_error(int number, siginfo_t *info, void *context) {
  (void)context;
  static const char message[] =
      "graphstep: a model's file, or another that is in use, was cut short or became unreadable\n";
  if (info->si_code == BUS_ADRERR && write(STDERR_FILENO, message, sizeof message - 1)) _exit(GS_EXIT_ERROR);
  raise(number);
}

int main(int count, char **arguments) {
  signal(SIGPIPE, SIG_DFL);  // some parents leave it ignored, and we would then
                             // run on for nobody
  sigaction(SIGBUS, &(struct sigaction){.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO | SA_RESETHAND},
            NULL);
  gs_terminal_start();
  gs_invocation call = {0};
  gs_error err;
  gs_status status = dispatch(&call, count, arguments, &err);
  if (status == GS_OK && lost_output()) {
    status = gs_fail(&err, GS_UNAVAILABLE, "cannot write the output: %s", strerror(errno));
    call.exit_status = 0;
  }
  if (status != GS_OK)
    gs_note(GS_ALARM, "graphstep", "%s", err.message);
  else if (call.target_name && !call.json && !call.is_quiet)
    gs_note(GS_FAINT, "target", "%s", call.target_name);
  gs_invocation_free(&call);
  return call.exit_status ? call.exit_status : status == GS_OK ? 0 : GS_EXIT_ERROR;
}
