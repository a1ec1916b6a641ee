// Every command, in the order of the help. Each is in the file that is named after its first word.
#ifndef GS_CMD_COMMANDS_COMMANDS_H
#define GS_CMD_COMMANDS_COMMANDS_H

#include "cmd/command.h"

// clang-format off
#define GS_COMMANDS(X) \
  X(demo) X(debug) X(attach) X(serve) X(run) X(open) X(info) X(diff) X(precision) \
  X(why) X(when) X(goto) X(back) X(set) X(extract) \
  X(targets) X(where) X(continue) X(step) X(pause) X(kill) X(detach) X(delete) \
  X(watch_add) X(watch_list) X(watch_rm) X(watch_enable) X(watch_disable) X(watch_edit) X(watch_recheck) \
  X(watch_presets) X(break_add) X(break_list) X(break_rm) \
  X(hits) X(print) X(history) X(health) X(graph) \
  X(token_user) X(token_onlooker) X(token_target) X(token_list) X(token_withdraw) \
  X(manual) X(complete)
// clang-format on

#define GS_DECLARE_COMMAND(name) extern const gs_command gs_command_##name;
GS_COMMANDS(GS_DECLARE_COMMAND)

#endif
