#include "cmd/launcher.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/text.h"
#include "cmd/interrupt.h"

// Python's own words for a missing module would not say what to do. It starts afresh, or this would be the
// outermost frame of every source line.
#define START                                                                                        \
  "import importlib.util, os, sys\n"                                                                 \
  "if not getattr(importlib.util.find_spec('graphstep'), 'origin', None):\n"                         \
  "    sys.exit(f'graphstep: {sys.executable} lacks the package graphstep; install that with pip, '" \
  "             'or name another Python in $GRAPHSTEP_PYTHON')\n"                                    \
  "os.execv(sys.executable, [sys.executable, '-m', 'graphstep', *sys.argv[1:]])"

static bool begins_script(const char *argument) {
  return *argument == '-' ? !strcmp(argument, "-m") : gs_ends_with(argument, ".py");
}

// How many arguments are a flag that the command keeps, from this one on.
static int length_of_kept_flag(const gs_command *command, const char *argument) {
  size_t length = strcspn(argument, "=");
  for (const gs_flag *const *list = command->script_flags; *list; list++)
    for (const gs_flag *flag = *list; flag->name; flag++)
      if (length == 2 + strlen(flag->name) && !strncmp(argument + 2, flag->name, length - 2))
        return 1 + (flag->value && !argument[length]);
  return 0;
}

gs_status gs_launcher_take_script(gs_invocation *call, int *count, char **arguments, gs_error *err) {
  int script = 1, kept = 1;
  while (script < *count && !begins_script(arguments[script])) script++;
  if (!call->command->script_flags || script == *count) return GS_OK;
  for (int i = 1, to_keep = 0; i < *count; i++) {
    if (i < script && !to_keep) to_keep = length_of_kept_flag(call->command, arguments[i]);
    bool is_kept = i < script && to_keep;
    if (!is_kept && !gs_vector_push(&call->script, arguments[i])) return gs_out_of_memory(err);
    if (is_kept || (i < script && !strcmp(arguments[i], "--json"))) arguments[kept++] = arguments[i];
    to_keep -= is_kept;
  }
  arguments[ *count = kept] = NULL;
  return GS_OK;
}

static char **command_line(gs_invocation *call, const char *server) {
  const char *python = getenv("GRAPHSTEP_PYTHON");
  const char *first[] = {
      python && *python ? python : "python3", "-c", START, "--no-wait", "--server", server};
  size_t count = server ? GS_COUNT(first) : 3;
  const char **line = GS_ARENA_NEW(&call->arena, const char *, count + call->script.count + 1);
  if (!line) return NULL;
  memcpy(line, first, count * sizeof *line);
  GS_EACH (argument, call->script) line[count++] = *argument;
  line[count] = NULL;
  return (char **)line;
}

static gs_status cannot_start(char **line, int number, gs_error *err) {
  return line ? gs_fail(err, GS_UNAVAILABLE, "cannot start %s: %s", *line, strerror(number))
              : gs_out_of_memory(err);
}

gs_status gs_launcher_become(gs_invocation *call, gs_error *err) {
  char **line = command_line(call, NULL);
  if (line) execvp(*line, line);
  return cannot_start(line, errno, err);
}

// The terminal sends Ctrl+C to the job as well.
static void pass_on_sigterm(void *process) {
  if (gs_interrupts_exit_status() == 128 + SIGTERM) kill(*(pid_t *)process, SIGTERM);
}

gs_status gs_launcher_run(gs_invocation *call, const char *server, const char *token, gs_error *err) {
  char **line = command_line(call, server), **environment;
  size_t count = 0;
  while (environ[count]) count++;
  if (!line || !(environment = GS_ARENA_NEW(&call->arena, char *, count + 2)) ||
      !(*environment = gs_arena_format(&call->arena, "GRAPHSTEP_TOKEN=%s", token)))
    return gs_out_of_memory(err);
  memcpy(environment + 1, environ, (count + 1) * sizeof *environ);

  posix_spawnattr_t attributes;
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  fflush(stdout);
  pid_t process;
  int failure = posix_spawnp(&process, *line, NULL, &attributes, line, environment), status = 0;
  posix_spawnattr_destroy(&attributes);
  if (failure) return cannot_start(line, failure, err);

  gs_interrupts_handle(&(gs_interrupt_handler){.ask_to_stop = pass_on_sigterm, .context = &process});
  while (waitpid(process, &status, 0) < 0 && errno == EINTR) continue;
  gs_interrupts_handle(&gs_interrupts_noted);
  call->exit_status = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
  return GS_OK;
}
