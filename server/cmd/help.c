#include "cmd/help.h"

#include "base/terminal.h"
#include "cmd/catalogue.h"

static const char *operands_of(const gs_command *command) {
  return command->operands ? command->operands : "";
}

void gs_show_overview(const char *group) {
  gs_line(GS_PLAIN, "graphstep: " GS_TAGLINE);
  gs_newline();
  gs_table table = {0};
  for (const gs_command *const *each = gs_commands; *each; each++) {
    if (group && !gs_command_is_in_group(*each, group)) continue;
    gs_cell(&table, GS_BOLD, "  %s %s", (*each)->name, operands_of(*each));
    gs_cell(&table, GS_PLAIN, "%s", (*each)->summary);
    gs_end_row(&table);
  }
  gs_table_print(&table);
  gs_newline();
  gs_line(GS_PLAIN, "Every command takes --json, and --help for its flags and an example.");
}

void gs_show_help(const gs_command *command) {
  gs_line(GS_BOLD, "graphstep %s %s", command->name, operands_of(command));
  gs_line(GS_PLAIN, "  %s", command->summary);
  gs_newline();
  gs_table table = {0};
  const gs_flag *flag;
  for (size_t i = 0; (flag = gs_command_flag(command, i)); i++) {
    gs_cell(&table, GS_BOLD, "  --%s %s", flag->name, flag->value ? flag->value : "");
    gs_cell(&table, GS_PLAIN, "%s", flag->help);
    gs_end_row(&table);
  }
  gs_table_print(&table);
  gs_newline();
  if (command->script_flags)
    gs_line(GS_PLAIN, "A script takes the flags that 'python -m graphstep --help' lists, before its name.");
  gs_line(GS_PLAIN, "Example: graphstep %s", command->example);
}
