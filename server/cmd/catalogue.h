// The table of commands, from which the help, the manual page and completion are all made.
#ifndef GS_CMD_CATALOGUE_H
#define GS_CMD_CATALOGUE_H

#include "cmd/command.h"

#define GS_VERSION "0.1.0"
#define GS_TAGLINE "a live debugger for tensor programs"

extern const gs_command *const gs_commands[];  // ends with NULL

// Whether the word is the first of the command's name.
bool gs_command_is_in_group(const gs_command *command, const char *word);

// What some arguments ask for. Flags may come before a command's name, and inside it.
typedef struct gs_naming {
  const gs_command *command;  // NULL if they name none
  const char *word;           // the first that is no flag, or NULL
  bool is_group;              // commands have that word and another
  bool help;                  // 'help' came before it
} gs_naming;

// Removes the command's name from the arguments, which start with the program's name and end with NULL.
gs_naming gs_take_command(int *count, char **arguments);

// The command's flags in turn, the common ones last. NULL past the end.
const gs_flag *gs_command_flag(const gs_command *command, size_t index);

// NULL if it has none of that name.
const gs_flag *gs_command_flag_named(const gs_command *command, const char *name);

#endif
