// What --help prints.
#ifndef GS_CMD_HELP_H
#define GS_CMD_HELP_H

#include "cmd/command.h"

// The commands that begin with `group`, or all if it is NULL.
void gs_show_overview(const char *group);

void gs_show_help(const gs_command *command);

#endif
