// A command of the graphstep executable, and one invocation of it. catalogue.h has the table.
#ifndef GS_CMD_COMMAND_H
#define GS_CMD_COMMAND_H

#include <stdint.h>

#include "base/arena.h"
#include "base/vector.h"

enum { GS_EXIT_ERROR = 1, GS_EXIT_USAGE = 2, GS_EXIT_HIT = 3, GS_EXIT_UNCHECKED = 4 };
#define GS_ANY_NUMBER SIZE_MAX

// Lists of these end with {0}.
typedef struct gs_flag {
  const char *name;   // without the dashes
  const char *value;  // what to call it in the help, or its choices as "a|b"; NULL for a switch
  const char *help;
} gs_flag;

typedef struct gs_given_flag {
  const char *name, *value;
} gs_given_flag;

typedef GS_VECTOR(const char *) gs_strings;

typedef struct gs_invocation {
  const struct gs_command *command;
  gs_strings operands;
  GS_VECTOR(gs_given_flag) flags;
  gs_strings script;  // the launcher's arguments, if it was given a Python script; it then has no operands
  bool json;
  int exit_status;             // if it is left 0, a failure gives GS_EXIT_ERROR
  struct gs_channel *channel;  // to the server, from the first call on
  const char *target_name;     // as the server's first reply about a target named it, or NULL
  bool is_quiet;               // that is not printed
  gs_arena arena;              // lasts as long as the command
} gs_invocation;

typedef struct gs_command {
  const char *name;  // one word or two
  const char *operands;
  size_t least_operands, most_operands;
  const char *summary, *example;
  const gs_flag *flags[5];
  const gs_flag *const
      *script_flags;  // lists of those that it keeps from the launcher; NULL if it runs no scripts
  gs_status (*run)(gs_invocation *call, gs_error *err);
} gs_command;

extern const gs_flag gs_common_flags[];

// `arguments` starts with the program's name, and lacks the command's.
gs_status gs_invocation_parse(gs_invocation *call, int count, char **arguments, gs_error *err);
void gs_invocation_free(gs_invocation *call);

#define gs_usage(call, err, ...) \
  ((call)->exit_status = GS_EXIT_USAGE, gs_fail((err), GS_INVALID_ARGUMENT, __VA_ARGS__))

// The last value given. The result is not to be changed; it is not const so that it fits a message.
char *gs_flag_text(const gs_invocation *call, const char *name, const char *otherwise);
static inline bool gs_flag_given(const gs_invocation *call, const char *name) {
  return gs_flag_text(call, name, NULL) != NULL;
}

// Every value given, in order. The list lies in the invocation's arena.
gs_status gs_flag_list(gs_invocation *call, const char *name, gs_strings *out_list, gs_error *err);

// These leave the result as it is if the flag was not given. `choices` are separated by '|'.
gs_status gs_flag_integer(gs_invocation *call, const char *name, int64_t least, int64_t most, int64_t *value,
                          gs_error *err);
gs_status gs_flag_choice(gs_invocation *call, const char *name, const char *choices, int *index,
                         gs_error *err);
gs_status gs_flag_duration(gs_invocation *call, const char *name, int64_t *ns, gs_error *err);
gs_status gs_flag_size(gs_invocation *call, const char *name, size_t *bytes, gs_error *err);  // at least 1

gs_status gs_operand_id(gs_invocation *call, size_t index, uint64_t *out_id, gs_error *err);

// The operands from `first` on as one text, so that a watch needs no quotes unless the shell does.
gs_status gs_operands_join(gs_invocation *call, size_t first, char **out_text, gs_error *err);

#endif
