// Finds the command, and turns its result into an exit status.
#include <errno.h>
#include <string.h>

#include "base/terminal.h"
#include "base/text.h"
#include "cmd/commands.h"
#include "rpc/json.h"

#define VERSION "0.1.0"

#define ADDRESS_OF(name) &gs_command_##name,
static const gs_command *const commands[] = {GS_COMMANDS(ADDRESS_OF)};

static bool in_group(const gs_command *command, const char *word) {
  size_t length = strcspn(command->name, " ");
  return strlen(word) == length && !strncmp(command->name, word, length);
}

static const char *operands_of(const gs_command *command) {
  return command->operands ? command->operands : "";
}

static void show_overview(const char *group) {
  gs_line(GS_PLAIN, "graphstep: a live debugger for tensor programs");
  gs_newline();
  gs_table table = {0};
  for (size_t i = 0; i < GS_COUNT(commands); i++) {
    if (group && !in_group(commands[i], group)) continue;
    gs_cell(&table, GS_BOLD, "  %s %s", commands[i]->name, operands_of(commands[i]));
    gs_cell(&table, GS_PLAIN, "%s", commands[i]->summary);
    gs_end_row(&table);
  }
  gs_table_print(&table);
  gs_newline();
  gs_line(GS_PLAIN, "Every command takes --json, and --help for its flags and an example.");
}

static void add_flag_rows(gs_table *table, const gs_flag *flags) {
  for (; flags && flags->name; flags++) {
    gs_cell(table, GS_BOLD, "  --%s %s", flags->name, flags->value ? flags->value : "");
    gs_cell(table, GS_PLAIN, "%s", flags->help);
    gs_end_row(table);
  }
}

static void show_help(const gs_command *command) {
  gs_line(GS_BOLD, "graphstep %s %s", command->name, operands_of(command));
  gs_line(GS_PLAIN, "  %s", command->summary);
  gs_newline();
  gs_table table = {0};
  for (size_t i = 0; i < GS_COUNT(command->flags); i++) add_flag_rows(&table, command->flags[i]);
  add_flag_rows(&table, gs_common_flags);
  gs_table_print(&table);
  gs_newline();
  gs_line(GS_PLAIN, "Example: graphstep %s", command->example);
}

static gs_status show_version(bool json) {
  if (json)
    gs_emit("version", "s:s", "version", VERSION);
  else
    gs_line(GS_PLAIN, "graphstep " VERSION);
  return GS_OK;
}

static bool has_argument(char **arguments, const char *wanted) {
  while (*arguments && strcmp(*arguments, wanted) != 0) arguments++;
  return *arguments != NULL;
}

// Removes and gives the first argument that is a word, since flags may come before a command's name.
static const char *take_word(int *count, char **arguments) {
  for (int i = 1; i < *count; i++) {
    const char *word = arguments[i];
    if (!strcmp(word, "--server") || !strcmp(word, "--target")) i++;
    if (*word == '-') continue;
    memmove(&arguments[i], &arguments[i + 1], (size_t)((*count)-- - i) * sizeof *arguments);
    return word;
  }
  return NULL;
}

static gs_status dispatch(gs_invocation *call, int count, char **arguments, gs_error *err) {
  const char *word = take_word(&count, arguments), *second = NULL;
  bool help = has_argument(arguments, "--help") || has_argument(arguments, "-h");
  if (word && !strcmp(word, "help")) help = true, word = take_word(&count, arguments);
  char subcommands[256] = "";
  gs_nearest nearest = {.wanted = word};
  for (size_t i = 0; word && i < GS_COUNT(commands) && !call->command; i++) {
    const char *space = strchr(commands[i]->name, ' ');
    gs_nearest_offer(&nearest, commands[i]->name);
    if (!in_group(commands[i], word)) continue;
    if (space && !*subcommands) second = take_word(&count, arguments);
    if (space) gs_append_item(subcommands, sizeof subcommands, space + 1);
    if (!space || (second && !strcmp(second, space + 1))) call->command = commands[i];
  }
  if (has_argument(arguments, "--version")) return show_version(has_argument(arguments, "--json"));
  if (call->command && help) return show_help(call->command), GS_OK;
  if (call->command) {
    GS_TRY(gs_invocation_parse(call, count, arguments, err));
    return call->command->run(call, err);
  }
  if (word && !*subcommands)
    return gs_usage(call, err, "there is no command '%s'%s", word, gs_nearest_hint(&nearest));
  if (word && !help) return gs_usage(call, err, "'%s' is followed by one of: %s", word, subcommands);
  if (!help) call->exit_status = GS_EXIT_USAGE;
  show_overview(word);
  return GS_OK;
}

int main(int count, char **arguments) {
  gs_terminal_start();
  gs_invocation call = {0};
  gs_error err;
  gs_status status = dispatch(&call, count, arguments, &err);
  if (status == GS_OK && (fflush(stdout) || ferror(stdout)))
    status = gs_fail(&err, GS_UNAVAILABLE, "cannot write the output: %s", strerror(errno)),
    call.exit_status = 0;
  if (status != GS_OK) gs_note(GS_ALARM, "graphstep", "%s", err.message);
  gs_invocation_free(&call);
  return call.exit_status ? call.exit_status : status == GS_OK ? 0 : GS_EXIT_ERROR;
}
