#include "cmd/catalogue.h"

#include <string.h>

#include "cmd/commands/commands.h"

#define ADDRESS_OF(name) &gs_command_##name,
const gs_command *const gs_commands[] = {GS_COMMANDS(ADDRESS_OF) NULL};

bool gs_command_is_in_group(const gs_command *command, const char *word) {
  size_t length = strcspn(command->name, " ");
  return strlen(word) == length && !strncmp(command->name, word, length);
}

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

gs_naming gs_take_command(int *count, char **arguments) {
  gs_naming naming = {.word = take_word(count, arguments)};
  naming.help = naming.word && !strcmp(naming.word, "help");
  if (naming.help) naming.word = take_word(count, arguments);
  const char *second = NULL;
  for (const gs_command *const *each = gs_commands; naming.word && *each && !naming.command; each++) {
    if (!gs_command_is_in_group(*each, naming.word)) continue;
    const char *space = strchr((*each)->name, ' ');
    if (space && !naming.is_group) second = take_word(count, arguments);
    naming.is_group = space != NULL;
    if (!space || (second && !strcmp(second, space + 1))) naming.command = *each;
  }
  return naming;
}

const gs_flag *gs_command_flag(const gs_command *command, size_t index) {
  for (size_t list = 0; list <= GS_COUNT(command->flags); list++) {
    const gs_flag *flag = list < GS_COUNT(command->flags) ? command->flags[list] : gs_common_flags;
    for (; flag && flag->name; flag++)
      if (!index--) return flag;
  }
  return NULL;
}

const gs_flag *gs_command_flag_named(const gs_command *command, const char *name) {
  const gs_flag *flag;
  for (size_t i = 0; (flag = gs_command_flag(command, i)) && strcmp(flag->name, name) != 0; i++) continue;
  return flag;
}
